#include "cupti/exact_source.h"

#include "base/clock.h"
#include "cuda/device.h"
#include "cupti/activity_buffers.h"
#include "listener/feed.h"

/* Work that never finishes holds back all later records, so after this long a flush is forced. */
#define LONGEST_LAG_NS (32 * SECOND)

static int64_t horizon_ns;
static bool was_unanswered, has_context;
static int silent_polls;

static int start(void) {
    int error = cupti_start(buffers_provide, buffers_receive);
    horizon_ns = now_ns();
    silent_polls = was_unanswered = has_context = 0;
    return error;
}

/* CUPTI gives no notice when another client registers its own buffers, and calls would then seem to
 * launch nothing. So each poll has CUPTI make one record, the canary, and expects to get it back.
 * The canary may be late, behind unfinished work in the same buffer. */
static bool is_lost(const Records *records, bool forced) {
    const Batch *batch = &records->batch;
    was_unanswered = batch->complete && !records->canary;
    silent_polls = records->canary ? 0 : silent_polls + 1;
    return silent_polls && ((forced && !batch->complete) ||
                            (batch->complete && !batch->dropped && silent_polls > 1));
}

static const char *take(Batch *batch) {
    if (!has_context && cuda.loaded && !driver_device_count()) { /* no canary would come back yet */
        *batch = (Batch){.horizon_ns = horizon_ns};
        return NULL;
    }
    /* A context record is tried first, because a device record takes a millisecond to make. But
     * there may be no context yet. */
    int canary = was_unanswered ? RECORD_DEVICE : RECORD_CONTEXT;
    cupti_send_canary(canary);
    int64_t now = now_ns();
    bool forced = now - horizon_ns > LONGEST_LAG_NS || driver_failure();
    cupti.flush(0);
    Records records = buffers_take(now);
    if ((forced &= !records.batch.complete)) {
        feed_batch(records.batch);
        cupti.flush(FLUSH_FORCED);
        Records first = records;
        records = buffers_take(now);
        records.canary |= first.canary;
        records.is_stuck |= first.is_stuck;
    }
    if (is_lost(&records, forced))
        return "another profiler has taken CUPTI over";
    if (records.is_stuck)
        cupti_record_calls();
    *batch = records.batch;
    has_context |= records.canary && canary == RECORD_CONTEXT;
    bool is_due = has_context || canary == RECORD_DEVICE || device_latest();
    batch->is_doubtful |= (was_unanswered && is_due) || records.is_stuck;
    horizon_ns = batch->horizon_ns;
    return NULL;
}

static Batch stop(void) {
    cupti_stop();
    return buffers_take(INT64_MAX).batch;
}

static void release(void) {
    cupti_unsubscribe();
    buffers_clear();
}

const Source exact_source = {start, take, stop, release};
