#include "store/step_choice.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/locks.h"
#include "base/text.h"
#include "store/clip_requests.h"
#include "store/spans.h"

/* A stretch replaces a slow one only if it is this much slower, so that few are ever cut. */
#define SLOWER_RATIO 1.1

/* Regions -------------------------------------------------------------------------------------- */

enum { TYPICAL_CALL, SLOW_CALLS, SLOW_ON_DEVICE = SLOW_CALLS + 2 };

static _Atomic uint32_t beginnings;

/* Adds the call's time, which stays when all else is forgotten. */
static StepChoice *choice_for(Stats *region, int series, int64_t ns) {
    StepChoice *choice = &region->histories[series].steps;
    if (choice->beginning != beginnings)
        *choice = (StepChoice){beginnings, choice->total_ns};
    choice->total_ns += ns;
    return choice;
}

static void ask_if_slower(ClipRequest request, int64_t *slowest_ns, int64_t ns) {
    if (ns > SLOWER_RATIO * *slowest_ns) {
        *slowest_ns = ns;
        clips_ask(request);
    }
}

/* The typical call is chosen anew each time that the number of calls has doubled. It is one that is
 * like the call before it, unless there is none for long. */
void steps_add_call(Stats *region, SpanRecord call, int64_t ns) {
    spans_add(&call, 1);
    if (!call.detail)
        return;
    StepChoice *choice = choice_for(region, SERIES_HOST, ns);
    ClipRequest request = {region->owner,    call.thread,   TYPICAL_CALL,
                           choice->total_ns, call.start_ns, call.end_ns};
    bool is_usual = llabs(ns - choice->previous_ns) < ns / 10;
    choice->previous_ns = ns;
    if (++choice->calls >= (is_usual ? choice->due_call : choice->due_call * 3 / 2)) {
        choice->due_call = 2 * choice->calls;
        clips_ask(request);
    }
    int weaker = choice->slowest_ns[1] < choice->slowest_ns[0];
    request.slot = SLOW_CALLS + weaker;
    ask_if_slower(request, &choice->slowest_ns[weaker], ns);
}

void steps_note_device_time(Stats *region, uint32_t thread, int64_t entered_ns, int64_t exited_ns,
                            int64_t device_ns) {
    StepChoice *choice = choice_for(region, SERIES_DEVICE, device_ns);
    ask_if_slower((ClipRequest){region->owner, thread, SLOW_ON_DEVICE, choice->total_ns, entered_ns,
                                exited_ns},
                  &choice->slowest_ns[0], device_ns);
}

/* The main thread's loop ----------------------------------------------------------------------- */

/* Nothing marks a loop's passes, but a slow pass is a long absence from the lines and kernels that
 * come most often. The run is cut into periods, each a quarter as long as all before it. Each
 * period ends in a typical clip, and each three of them share a slow one. Later clips replace
 * earlier ones, so those of the set-up go. */
enum { SLOW_CLIPS = LOOP_CLIPS - TYPICAL_LOOP_CLIPS, PERIODS_A_SLOW_CLIP = 3 };
enum { PLACE_BITS = 10, FREQUENT_VISITS = 4, MARGIN_SPANS = LOOP_CLIP_SPANS / 3 };
#define FIRST_PERIOD_NS (50 * MILLISECOND)

/* Guards `loop`. Only the lock in clips.c is taken inside it. */
FORK_SAFE_LOCK(SpinLock, lock);
static struct Loop {
    uint32_t thread, sampled_stack, most_visits;
    int64_t began_ns, period_began_ns, period, spans;
    int64_t absence_ns, kept_absence_ns; /* the longest of this period, and of its slow clip */
    int64_t margin_ns;                   /* it should hold a pass or more */
    struct {
        int64_t latest_ns;
        uint32_t visits;       /* halved in each period */
        uint32_t first_visits; /* up to FREQUENT_VISITS */
    } places[1 << PLACE_BITS];
} loop;

static void ask_for_loop(int slot, int64_t from_ns, int64_t until_ns) {
    clips_ask(
        (ClipRequest){PROCESS, loop.thread, slot, 0, later(loop.began_ns, from_ns), until_ns});
}

static void end_period(int64_t now) {
    int64_t length_ns = now - loop.period_began_ns;
    int64_t fitting_ns = length_ns / later(1, loop.spans) * MARGIN_SPANS;
    loop.margin_ns = earlier(length_ns, later(2 * loop.absence_ns, fitting_ns));
    ask_for_loop(loop.period % TYPICAL_LOOP_CLIPS, now - 2 * loop.margin_ns, now);
    if (++loop.period % PERIODS_A_SLOW_CLIP == 0)
        loop.kept_absence_ns = 0;
    loop.period_began_ns = now;
    loop.spans = loop.absence_ns = 0;
    loop.most_visits /= 2;
    for (int place = 0; place < 1 << PLACE_BITS; place++)
        loop.places[place].visits /= 2;
}

static void visit(const SpanRecord *span, int64_t at_ns) {
    uint64_t key = (uint64_t)(span->kind == SPAN_KERNEL ? span->detail : span->place) << 8;
    typeof(*loop.places) *place =
        &loop.places[(key | span->kind) * HASH_MULTIPLIER >> (64 - PLACE_BITS)];
    int64_t left_ns = place->latest_ns, ns = at_ns - left_ns;
    place->latest_ns = later(left_ns, at_ns);
    loop.most_visits = later(loop.most_visits, ++place->visits);
    place->first_visits += place->first_visits < FREQUENT_VISITS;
    if (place->first_visits < FREQUENT_VISITS || place->visits < loop.most_visits / 2)
        return;
    loop.absence_ns = later(loop.absence_ns, ns);
    if (ns > SLOWER_RATIO * loop.kept_absence_ns) {
        loop.kept_absence_ns = ns;
        ask_for_loop(TYPICAL_LOOP_CLIPS + loop.period / PERIODS_A_SLOW_CLIP % SLOW_CLIPS,
                     left_ns - loop.margin_ns, at_ns + loop.margin_ns);
    }
}

static void follow_loop(const SpanRecord *span) {
    bool is_on_host = span->kind < SPAN_KERNEL;
    if (span->kind == SPAN_UNKNOWN || (is_on_host && span->thread != loop.thread))
        return;
    int64_t at_ns = is_on_host ? span->start_ns : span->moment_ns;
    loop.spans++;
    if (span->kind != SPAN_SAMPLE || span->place != loop.sampled_stack)
        visit(span, at_ns);
    if (span->kind == SPAN_SAMPLE)
        loop.sampled_stack = span->place;
    if (at_ns - loop.period_began_ns >
        later(FIRST_PERIOD_NS, (loop.period_began_ns - loop.began_ns) / 4))
        end_period(at_ns);
}

void steps_add(const SpanRecord *spans, int count) {
    spans_add(spans, count);
    spin_lock(&lock);
    for (int index = 0; index < count; index++)
        follow_loop(&spans[index]);
    spin_unlock(&lock);
}

void steps_choose_anew(void) {
    beginnings++;
    spin_lock(&lock);
    loop = (struct Loop){getpid(), .began_ns = now_ns(), .period_began_ns = now_ns()};
    spin_unlock(&lock);
}

void steps_begin(Stats *process, uint64_t generation) {
    steps_choose_anew();
    spans_forget();
    clips_begin(process, generation);
}
