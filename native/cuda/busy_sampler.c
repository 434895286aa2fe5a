#include "cuda/busy_sampler.h"

#include "base/clock.h"

/* How long an idle stream gets to answer. Work that ends sooner reads as idle, so the shorter the
 * better: an idle H200 answers within 4 µs, two thirds of the round trip of a timing event.
 * Slower machines get longer. */
#define LEAST_LOOK_NS (5 * MICROSECOND)
/* A record takes 1 to 15 µs. Longer, and it waited for the driver, which holds the default stream
 * throughout a copy from or to pageable memory. */
#define STALL_NS (40 * MICROSECOND)
/* A sample says nothing about a long absence of our own thread. */
#define GREATEST_WEIGHT_NS (3 * MILLISECOND)
/* See chase(). The first keeps its cost small beside the stall that it follows. */
#define CHASED_STALL_NS (500 * MICROSECOND)
#define CHASE_NS (250 * MICROSECOND)
#define CHASED_STALLS 4
#define WARY_NS (2 * SECOND)

typedef enum { IDLE, BUSY, STALLED, FAILED } Answer;

static void remember(Marker *marker, int64_t from_ns, int64_t at_ns, Tally added) {
    Tally total = {0};
    if (marker->count)
        total = marker->history[(marker->count - 1) % MARKER_HISTORY].total;
    total.seen_ns += added.seen_ns;
    total.busy_ns += added.busy_ns;
    total.stalled_ns += added.stalled_ns;
    total.samples += added.samples;
    total.long_stalls += added.long_stalls;
    marker->history[marker->count++ % MARKER_HISTORY] = (MarkerEntry){from_ns, at_ns, total};
}

static Answer look(Marker *marker) {
    int result = cuda.event_query(marker->event);
    marker->in_flight = result == CUDA_NOT_READY;
    return marker->in_flight ? BUSY : driver_ok(result) ? IDLE : FAILED;
}

/* `asked_ns` and `answered_ns` bracket the record: the moment that the answer speaks of. */
static Answer ask(Marker *marker, int64_t look_ns, int64_t *asked_ns, int64_t *answered_ns) {
    *asked_ns = *answered_ns = now_ns();
    Answer answer = marker->in_flight ? look(marker) : IDLE;
    if (answer != IDLE)
        return answer;
    int result = cuda.event_record(marker->event, marker->stream);
    *answered_ns = now_ns();
    if (is_capture_error(result) || !driver_ok(result))
        return FAILED;
    if (*answered_ns - *asked_ns > STALL_NS)
        return STALLED;
    do
        answer = look(marker);
    while (answer == BUSY && now_ns() - *answered_ns < look_ns);
    return answer;
}

static void remember_stall(Marker *marker, int64_t from_ns, int64_t to_ns) {
    int64_t ns = to_ns - from_ns;
    remember(marker, from_ns, to_ns,
             (Tally){.stalled_ns = ns, .long_stalls = ns >= CHASED_STALL_NS});
}

/* A copy back to pageable memory also stalls us while it merely waits for kernels, which would hide
 * them. An event already in flight can still be read. So after a long stall, when launches are
 * likely to follow, ask back to back for a moment, to get in behind them and ahead of the next
 * copy. These answers are not taken at random, so they are not samples. */
static void chase(Marker *marker, int64_t look_ns) {
    for (int stalls = 0; stalls < CHASED_STALLS; stalls++) {
        int64_t deadline = now_ns() + CHASE_NS, asked, answered;
        Answer answer;
        do
            answer = ask(marker, look_ns, &asked, &answered);
        while (answer == IDLE && answered < deadline);
        if (answer != STALLED)
            return;
        remember_stall(marker, asked, answered);
        marker->previous_ns += answered - asked;
    }
}

void marker_sample(Marker *marker, int64_t round_trip_ns, int turns) {
    if (!marker->stream && !(driver_ok(cuda.event_create(&marker->event, EVENT_NO_TIMING)) &&
                             driver_ok(cuda.stream_create(&marker->stream, STREAM_BLOCKING))))
        return;
    int64_t look_ns = round_trip_ns * 3 / 4 > LEAST_LOOK_NS ? round_trip_ns * 3 / 4 : LEAST_LOOK_NS;
    int64_t asked, answered;
    Answer answer = ask(marker, look_ns, &asked, &answered);
    int64_t weight = asked - marker->previous_ns;
    if (weight > GREATEST_WEIGHT_NS)
        weight = GREATEST_WEIGHT_NS;
    weight *= turns;
    marker->previous_ns = answer == STALLED ? answered : asked;
    if (answer != IDLE)
        marker->active_ns = answered;
    if (answer == STALLED) {
        remember(marker, asked, asked, (Tally){.stalled_ns = weight});
        remember_stall(marker, asked, answered);
        if (answered - asked >= CHASED_STALL_NS) {
            marker->wary_ns = answered + WARY_NS;
            chase(marker, look_ns);
        }
    } else if (answer != FAILED) {
        Tally sample = {.seen_ns = weight, .busy_ns = answer == BUSY ? weight : 0, .samples = 1};
        remember(marker, answered, answered, sample);
    }
}

void marker_skip(Marker *marker) {
    marker->previous_ns = now_ns();
}

/* It is dated at its beginning, so that it is no part of a call that has only just begun. */
void marker_assume_idle(Marker *marker) {
    int64_t from_ns = marker->previous_ns;
    if (marker->count && marker->history[(marker->count - 1) % MARKER_HISTORY].at_ns > from_ns)
        from_ns = marker->history[(marker->count - 1) % MARKER_HISTORY].at_ns;
    marker_skip(marker);
    remember(marker, from_ns, from_ns, (Tally){.seen_ns = marker->previous_ns - from_ns});
}

bool marker_tally_at(const Marker *marker, int64_t time_ns, Tally *tally) {
    uint64_t oldest = marker->count > MARKER_HISTORY ? marker->count - MARKER_HISTORY : 0;
    uint64_t low = oldest, high = marker->count; /* finds the first entry after time_ns */
    if (high && marker->history[(high - 1) % MARKER_HISTORY].at_ns <= time_ns)
        low = high;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (marker->history[middle % MARKER_HISTORY].at_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == oldest && oldest > 0)
        return false;
    *tally = low ? marker->history[(low - 1) % MARKER_HISTORY].total : (Tally){0};
    const MarkerEntry *next = &marker->history[low % MARKER_HISTORY];
    if (low < marker->count && next->from_ns < time_ns)
        tally->stalled_ns += time_ns - next->from_ns;
    return true;
}
