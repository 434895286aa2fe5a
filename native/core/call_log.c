#include "core/call_log.h"

#include <stdlib.h>

#include "base/clock.h"
#include "core/host_lock.h"
#include "cupti/control.h"
#include "cupti/region_log.h"

atomic_bool call_log_on;
static _Atomic uint64_t default_streams[MAX_DEVICES];

/* Guarded by the host lock. */
static uint64_t latest_number = OUTSIDE;
static uint64_t first_number; /* calls with lower numbers are from before the latest restart */
static uint64_t restarts, backward_calls;

uint64_t call_log_stream_of(const Span *span) {
    if (!span->device)
        return 0;
    _Atomic uint64_t *known = &default_streams[span->device->ordinal];
    uint64_t key = span->stream ? 0 : *known;
    uint32_t context, stream;
    if (key || cupti.context_id(span->device->context, &context) ||
        cupti.stream_id(span->device->context, span->stream, 0, &stream))
        return key;
    key = stream_key(context, stream);
    if (!span->stream)
        *known = key;
    return key;
}

/* Where the log shows a thread whose innermost call this is. */
static uint64_t place_of(const Call *call) {
    if (!call || !call_is_live(call) || call->thread != this_thread())
        return OUTSIDE;
    return call->log_number >= first_number ? call->log_number : IN_UNSEEN_CALL;
}

static uint64_t place_around(const Call *call) {
    bool is_seen = call->nested && call->parent->log_number >= first_number;
    return is_seen ? call->parent->log_number : IN_UNSEEN_CALL;
}

/* Until another thread shows up in the log, it counts as outside all regions, unless some call is
 * running that is not this thread's. */
void call_log_restart(const Cursor *cursor) {
    Recording *recording = call_log_on ? current_recording : NULL;
    int64_t running_elsewhere = recording ? recording->running : 0;
    const Call *innermost = cursor_innermost(cursor);
    for (const Call *call = innermost; place_of(call) != OUTSIDE; call = call->parent)
        running_elsewhere -= call->running;
    first_number = latest_number + 1;
    restarts++;
    region_log_add((LogEntry){.kind = LOG_RESTART,
                              .call = running_elsewhere > 0 ? IN_UNSEEN_CALL : OUTSIDE,
                              .other = backward_calls,
                              .stats = recording ? &recording->process : NULL,
                              .generation = recording ? recording->generation : 0,
                              .awaits_store = call_log_on && !recording});
    region_log_add((LogEntry){.kind = LOG_MOVE, .call = place_of(innermost)});
}

/* A host-only call gets no number: its GPU work belongs to the call around it. */
void call_log_open(Call *call, const Cursor *cursor, uint64_t stream) {
    if (region_log_may_resume())
        call_log_restart(cursor);
    call->has_log_number = !call->host_only;
    call->log_number = call->host_only ? place_around(call) : ++latest_number;
    if (call->has_log_number)
        region_log_add((LogEntry){.kind = LOG_OPEN,
                                  .call = call->log_number,
                                  .other = place_around(call),
                                  .stats = &call->node->stats,
                                  .generation = call->recording->generation,
                                  .stream = stream,
                                  .owner = call->node->stats.owner});
    call_log_move(skip_abandoned(call->parent), call);
}

void call_log_resume(Call *call) {
    if (call->has_log_number)
        region_log_add(
            (LogEntry){.kind = LOG_RESUME, .call = call->log_number, .other = place_around(call)});
    else
        call->log_number = place_around(call);
}

/* Even a move that changes nothing is logged: it shows whether the thread has switched tasks. */
void call_log_move(const Call *from, const Call *to) {
    region_log_add((LogEntry){.kind = LOG_MOVE, .call = place_of(to), .other = place_of(from)});
}

void call_log_close(const Call *call, const Cursor *cursor, bool counts, bool unclassified) {
    if (cursor_innermost(cursor) == call)
        call_log_move(call, skip_abandoned(call->parent));
    bool did_work = counts && !call->failed;
    if (call->has_log_number)
        region_log_add((LogEntry){.kind = LOG_CLOSE,
                                  .call = call->log_number,
                                  .host_ns = counts ? call->host_ns : -1,
                                  .flops = did_work ? call->options->flops : -1,
                                  .bytes = did_work ? call->options->bytes : -1,
                                  .first = call->first,
                                  .unclassified = unclassified});
}

bool call_log_is_lost(void) {
    return call_log_on && control_state == TRACE_LOST;
}

bool call_log_give_up(void) {
    host_lock();
    bool was_on = atomic_exchange(&call_log_on, false);
    host_unlock();
    return was_on;
}

bool call_log_after_fork(void) {
    call_log_on = false;
    return control_after_fork_in_child();
}

const char *fht_cupti_load(const char *path) {
    return cupti_load(path);
}

/* CUPTI's own clock counts from 1970. */
bool fht_cupti_has_other_client(bool *has_clock) {
    uint64_t theirs = 0;
    bool is_taken = !control_is_running() && cupti_is_taken();
    *has_clock = is_taken && cupti.timestamp(&theirs) == RESULT_OK &&
                 llabs((int64_t)theirs - read_clock(CLOCK_REALTIME)) > 3600 * SECOND;
    return is_taken;
}

static void set_logging(bool on, const Cursor *cursor) {
    host_lock();
    if (atomic_exchange(&call_log_on, on) != on)
        call_log_restart(cursor);
    host_unlock();
}

int fht_cupti_start(bool for_regions, const Cursor *cursor) {
    int error = control_start();
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        default_streams[ordinal] = 0;
    if (!error)
        set_logging(for_regions, cursor);
    return error;
}

void fht_cupti_stop(bool at_once, const Cursor *cursor) {
    set_logging(false, cursor);
    if (at_once)
        control_stop();
    else
        control_drain();
}

bool fht_cupti_is_running(void) {
    return control_is_running();
}

int64_t fht_cupti_poll(Totals *totals) {
    return control_poll(totals);
}

uint64_t fht_cupti_begin_backward(void) {
    host_lock();
    uint64_t began = restarts;
    backward_calls++;
    if (call_log_on)
        region_log_add((LogEntry){.kind = LOG_BACKWARD_BEGIN});
    host_unlock();
    return began;
}

void fht_cupti_end_backward(uint64_t began) {
    host_lock();
    backward_calls--;
    if (call_log_on)
        region_log_add((LogEntry){.kind = LOG_BACKWARD_END, .other = began != restarts});
    host_unlock();
}
