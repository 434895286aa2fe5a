#include "cuda/clock_sync.h"

#include <math.h>

#include "base/clock.h"

/* The clocks drift apart by parts per million, and more while the host's is being slewed. */
#define RENEW_AFTER_NS (100 * MILLISECOND)
#define USELESS_AFTER_NS (10 * SECOND)
/* An idle stream answers in about 6 µs. A slower answer brackets the moment too loosely; none at
 * all means that our stream shares a hardware queue with the program's work. */
#define TIGHT_NS (20 * MICROSECOND)
#define LOOSE_NS (200 * MICROSECOND)
#define PATIENCE_NS (100 * MILLISECOND)
#define TRIES 4

/* Record the spare event and watch it fire. Returns the round trip, or -1. */
static int64_t bracket(Anchor *anchor, int64_t *middle_ns) {
    int64_t before = now_ns();
    if (!driver_ok(cuda.event_record(anchor->spare, anchor->stream)))
        return -1;
    int result;
    int64_t after;
    do {
        result = cuda.event_query(anchor->spare);
        after = now_ns();
    } while (result == CUDA_NOT_READY && after - before < LOOSE_NS);
    anchor->spare_in_flight = result == CUDA_NOT_READY;
    if (anchor->spare_in_flight || !driver_ok(result))
        return -1;
    *middle_ns = before + (after - before) / 2;
    return after - before;
}

bool anchor_is_due(const Anchor *anchor) {
    return !anchor->host_ns || now_ns() - anchor->host_ns >= RENEW_AFTER_NS;
}

bool anchor_renew(Anchor *anchor) {
    if (!anchor_is_due(anchor))
        return false;
    int64_t now = now_ns();
    anchor->usable = anchor->host_ns && now - anchor->host_ns < USELESS_AFTER_NS;
    if (!anchor->wanted_since_ns)
        anchor->wanted_since_ns = now;
    if (!anchor->stream && !(driver_ok(cuda.event_create(&anchor->event, EVENT_TIMING)) &&
                             driver_ok(cuda.event_create(&anchor->spare, EVENT_TIMING)) &&
                             driver_ok(cuda.stream_create(&anchor->stream, STREAM_NON_BLOCKING))))
        return false;
    if (anchor->spare_in_flight && cuda.event_query(anchor->spare) == CUDA_NOT_READY)
        return false;

    int64_t best = LOOSE_NS;
    for (int try = 0; try < TRIES; try++) {
        int64_t middle, round_trip = bracket(anchor, &middle);
        if (round_trip < 0)
            break;
        if (!anchor->round_trip_ns || round_trip < anchor->round_trip_ns)
            anchor->round_trip_ns = round_trip;
        bool tight = round_trip <= TIGHT_NS || round_trip <= 2 * anchor->round_trip_ns;
        if (round_trip < best && (tight || !anchor->usable)) {
            CUevent fired = anchor->spare;
            anchor->spare = anchor->event;
            anchor->event = fired;
            anchor->host_ns = middle;
            anchor->usable = true;
            anchor->wanted_since_ns = 0;
            best = round_trip;
        }
    }
    return !anchor->wanted_since_ns;
}

bool anchor_is_coming(const Anchor *anchor) {
    return !anchor->usable && now_ns() - anchor->wanted_since_ns < PATIENCE_NS;
}

bool anchor_place(const Anchor *anchor, CUevent event, int64_t *host_ns) {
    float ms;
    if (!anchor->usable || cuda.event_elapsed(&ms, anchor->event, event) != CUDA_SUCCESS)
        return false;
    *host_ns = anchor->host_ns + llrint(ms * 1e6);
    return true;
}
