#include "listener/auto_source.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "listener/listener.h"
#include "listener/copy_contents.h"
#include "attribution/region_log.h"
#include "attribution/stream_model.h"
#include "listener/call_notes.h"
#include "listener/heard_calls.h"

#define EVENTS_NS 2200     /* what a pair of events reads beyond the work between them */
#define LEAST_WORK_NS 1000 /* no kernel is shorter */
/* An unfinished inspection holds back all later calls. So its call goes on without its times when a
 * buffer is filling, or after this long if other streams have work: its kernel may never end. */
#define LONGEST_LAG_NS (30 * SECOND)

/* Some of those calls, whose events are still read, so that the next such launch has an estimate.
 */
enum { MOST_OVERDUE = 32 };
static HeardCall overdue[MOST_OVERDUE];
static StreamModel model;
static int launch_blocking = -1; /* until the variable has been read */

static bool launches_block(void) {
    if (launch_blocking < 0)
        launch_blocking = !strcmp(getenv("CUDA_LAUNCH_BLOCKING") ?: "", "1");
    return launch_blocking;
}

/* Whether the call returns only when its work is done. */
static bool waits_for_own_work(const HeardCall *call) {
    if (call->work != WORK_COPY)
        return launches_block();
    return call->route == ROUTE_PAGEABLE_DOWN || call->route == ROUTE_ON_HOST ||
           (call->role == ROLE_COPY &&
            (call->route == ROUTE_PINNED_UP || call->route == ROUTE_PINNED_DOWN));
}

static bool runs_during_call(const HeardCall *call) {
    return waits_for_own_work(call) ||
           (call->work == WORK_COPY && call->route == ROUTE_PAGEABLE_UP);
}

/* On an idle GPU the first event fires at once, and the work starts only as the launch returns. If
 * the thread was then held up before the second event, short work cannot be measured at all. */
static void learn(HeardCall *call, const EventTimes *times) {
    int64_t began_ns = times->began_ns ?: call->start_ns, ended_ns = began_ns + times->elapsed_ns;
    int64_t launching_ns = later(0, call->end_ns + DISPATCH_NS - began_ns);
    launching_ns =
        runs_during_call(call) ? 0 : earlier(launching_ns, call->end_ns - call->start_ns);
    bool was_held_up = times->recorded_ns - call->end_ns > UNEXPLAINED_NS &&
                       ended_ns < times->recorded_ns + DISPATCH_NS;
    if (!was_held_up || !estimate_ns(call->estimate))
        call->work_ns = later(LEAST_WORK_NS, times->elapsed_ns - launching_ns - EVENTS_NS);
    bool may_have_been_full = began_ns - call->end_ns > MILLISECOND; /* then a record waits */
    estimate_learn(call->estimate, call->work_ns, may_have_been_full ? 0 : call->added_ns);
    if (call->work_ns && times->began_ns) {
        call->reached_ns = began_ns;
        call->finished_ns = ended_ns - EVENTS_NS / 2;
    }
}

/* 0 if it is not known. */
static int64_t duration_of(const HeardCall *call) {
    if (call->form == FORM_OTHER)
        return 0;
    if (!call->estimate)
        return estimate_small_ns(call->work, call->route, call->size);
    return call->work_ns ?: estimate_ns(call->estimate);
}

static ModelCall resolve(const HeardCall *call) {
    bool is_kernel = call->work == WORK_KERNEL;
    bool is_slow =
        is_kernel && call->end_ns - call->start_ns > BLOCKED_LAUNCH_NS && !launches_block();
    uint64_t detail =
        is_kernel && call->estimate ? estimate_name_number(call->estimate) : call->size;
    return (ModelCall){
        .host = {call->start_ns, call->end_ns, call->at_ns, .notes = call->notes,
                 .thread = call->thread, .added_ns = call->added_ns, .kind = call->role,
                 .device = call->device},
        .work = {.stream = call->stream,
                 .detail = detail,
                 .kind = call->work,
                 .route = call->route},
        .context = (uintptr_t)call->context,
        .work_ns = call->work ? duration_of(call) : 0,
        .reached_ns = call->reached_ns,
        .finished_ns = call->finished_ns,
        .held_up_as = is_slow ? (call->is_first_launch ? ROLE_LOAD : ROLE_WAIT) : ROLE_NONE,
        .waits_for_stream = call->work ? waits_for_own_work(call) : call->form == FORM_STREAM_WAIT,
        .waits_for_context = call->form == FORM_CONTEXT_WAIT,
        .runs_during_call = call->work && runs_during_call(call),
        .holds_stream = call->form == FORM_EVENT_WAIT};
}

static void read_later(HeardCall *call) {
    for (HeardCall *kept = overdue; kept < overdue + MOST_OVERDUE && call->inspection; kept++)
        if (!kept->inspection) {
            *kept = *call;
            call->inspection = NULL;
        }
    heard_call_drop_inspection(call);
}

static void discard_unread(void) {
    heard_calls_discard();
    for (HeardCall *call = overdue; call < overdue + MOST_OVERDUE; call++)
        heard_call_drop_inspection(call);
    model_reset(&model);
    launch_blocking = -1;
}

static bool measure(HeardCall *call) {
    EventTimes times;
    if (!call->inspection || !inspection_read(call->inspection, &times))
        return false;
    inspection_release(call->inspection);
    call->inspection = NULL;
    learn(call, &times);
    return true;
}

static void read_inspections(const Unread *unread) {
    inspection_renew_clocks();
    for (HeardCall *call = overdue; call < overdue + MOST_OVERDUE; call++)
        if (measure(call))
            model_note_finished(&model, resolve(call));
    for (uint64_t position = unread->first; position < unread->past; position++)
        measure(heard_call_at(position));
}

static bool is_overdue(const Unread *unread, uint64_t position) {
    const HeardCall *call = heard_call_at(position);
    while (unread->at_ns - call->at_ns > LONGEST_LAG_NS && ++position < unread->past)
        if (heard_call_at(position)->work && heard_call_at(position)->stream != call->stream)
            return true;
    return false;
}

static Batch next_batch(bool takes_all) {
    Unread unread = heard_calls_unread();
    read_inspections(&unread);
    takes_all |= unread.is_filling || region_log_is_filling() || model_is_filling(&model);
    uint64_t position = unread.first, inspected_stream = 0;
    int64_t horizon_ns = unread.at_ns;
    for (; position < unread.past; position++) {
        HeardCall *call = heard_call_at(position);
        if (call->inspection && !takes_all && !is_overdue(&unread, position)) {
            horizon_ns = call->at_ns - 1;
            inspected_stream = call->stream;
            break;
        }
        read_later(call);
        unread.dropped += !model_add(&model, resolve(call));
    }
    heard_calls_release_before(position);
    Batch batch = model_take(&model, horizon_ns, inspected_stream, takes_all ? INT64_MAX : now_ns(),
                             heard_wait_is_open);
    batch.dropped = unread.dropped;
    batch.complete &= position == unread.past;
    return batch;
}

static const char *take(Batch *batch) {
    *batch = next_batch(false);
    return inspection_problem;
}

static Batch stop(void) {
    Batch batch = next_batch(true);
    batch.horizon_ns = INT64_MAX;
    return batch;
}

const Source auto_source = {NULL, take, stop, discard_unread};

void auto_source_reset(void) {
    discard_unread();
    listener_reset();
    estimates_reset();
    inspection_reset();
    contents_reset();
}
