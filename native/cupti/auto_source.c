#include "cupti/auto_source.h"

#include "base/clock.h"
#include "cupti/auto_callbacks.h"
#include "cupti/region_log.h"
#include "cupti/stream_model.h"

/* An unfinished inspection holds back all later calls. It is given up when a buffer is filling, or
 * after this long with this many calls behind it: its kernel may never end. */
#define LONGEST_LAG_NS (30 * SECOND)
enum { MANY_CALLS = 1000 };

static void give_up_inspection(HeardCall *call) {
    if (call->inspection) {
        inspection_release(call->inspection);
        estimate_retry(call->estimate);
    }
    call->inspection = NULL;
}

static void discard_unread(void) {
    Unread unread = heard_calls_unread();
    for (uint64_t position = unread.first; position < unread.past; position++)
        give_up_inspection(heard_call_at(position));
    heard_calls_release_before(unread.past);
    model_reset();
}

static int start(void) {
    if (!heard_calls_prepare())
        return OUT_OF_MEMORY;
    discard_unread();
    return auto_callbacks_begin();
}

/* Another client can shut CUPTI down without notice, and calls would then seem to launch nothing.
 * So each poll makes a driver call of its own, and expects to hear it. */
static bool is_heard(void) {
    int count;
    canary_was_heard = false;
    return !cuda.loaded || cuda.device_count(&count) != CUDA_SUCCESS || canary_was_heard;
}

static void read_inspections(const Unread *unread) {
    inspection_renew_clocks();
    for (uint64_t position = unread->first; position < unread->past; position++) {
        HeardCall *call = heard_call_at(position);
        EventTimes times;
        if (call->inspection && inspection_read(call->inspection, &times)) {
            inspection_release(call->inspection);
            call->inspection = NULL;
            model_measure(call, &times);
        }
    }
}

static Batch next_batch(bool takes_all) {
    Unread unread = heard_calls_unread();
    read_inspections(&unread);
    model_forget_taken();
    takes_all |= unread.is_filling || region_log_is_filling() || model_is_filling();
    uint64_t position = unread.first;
    int64_t horizon_ns = unread.at_ns;
    for (; position < unread.past; position++) {
        HeardCall *call = heard_call_at(position);
        bool is_overdue =
            unread.at_ns - call->at_ns > LONGEST_LAG_NS && unread.past - position >= MANY_CALLS;
        if (call->inspection && !takes_all && !is_overdue) {
            horizon_ns = call->at_ns - 1;
            break;
        }
        give_up_inspection(call);
        unread.dropped += !model_add(call);
    }
    heard_calls_release_before(position);
    Batch batch = model_take(horizon_ns, takes_all ? INT64_MAX : now_ns());
    batch.dropped = unread.dropped;
    batch.complete &= position == unread.past;
    return batch;
}

static const char *take(Batch *batch) {
    if (!is_heard())
        return "another profiler has shut CUPTI down";
    *batch = next_batch(false);
    return inspection_problem;
}

static Batch stop(void) {
    auto_callbacks_end();
    Batch batch = next_batch(true);
    batch.horizon_ns = INT64_MAX;
    return batch;
}

static void release(void) {
    auto_callbacks_end();
    discard_unread();
}

static void after_fork(void) {
    heard_calls_after_fork();
    estimates_after_fork();
    inspection_after_fork();
}

const Source auto_source = {start, take, stop, release, after_fork};

void auto_source_reset(void) {
    discard_unread();
    estimates_reset();
    inspection_reset();
}
