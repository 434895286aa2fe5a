#include "core/call_exit.h"

#include <stddef.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "generated/thresholds.h"
#include "core/call_log.h"
#include "core/host_lock.h"
#include "core/host_stats.h"
#include "core/store_file.h"
#include "cuda/readback_thread.h"
#include "listener/call_notes.h"
#include "listener/listener.h"
#include "stacks/stack_table.h"
#include "store/step_choice.h"
#include "store/widening.h"

/* CUDA cannot have started in a shorter call, so the driver need not be asked. */
#define CUDA_START_NS MILLISECOND

/* Returns whether it took gpu_lock too. */
static bool lock_call(const Call *call) {
    bool is_on_stream = span_is_on_stream(&call->span);
    if (is_on_stream)
        gpu_lock();
    host_lock();
    node_claim(call->node);
    return is_on_stream;
}

static void unlock_call(bool is_on_stream, bool has_events) {
    host_unlock();
    if (is_on_stream)
        gpu_unlock();
    if (is_on_stream && has_events)
        readback_thread_wake();
}

/* `cursor` is NULL if it must not move. */
static bool close_call(Call *call, Cursor *cursor) {
    Call *parent = call->parent, *outer = skip_abandoned(parent);
    bool moves = cursor && cursor_innermost(cursor) == call && cursor->task == call->task;
    if (call->early_thread)
        call_log_remove_early(call);
    call->options = NULL;
    call->nested = false;
    call->abandoned = !moves;
    /* A closed call lets go of other closed ones, or calls that overlap would form an endless
     * chain. */
    call->parent = moves ? NULL : call_retain(outer);
    if (moves)
        cursor_move(cursor, outer);
    call_release(parent);
    call_release(call);
    return moves;
}

/* Of two calls that overlap on a stream, the first to leave marks both. What overlaps a thread's
 * backward() is autograd's work for that thread. */
static void mark_sharers(Call *call) {
    if (call->span.tentative || call->span.stream == STREAM_PER_THREAD)
        return;
    for (Span *span = call->span.queue->open; span; span = span->older) {
        Call *other = (Call *)((char *)span - offsetof(Call, span));
        bool same_thread = other->thread == call->thread;
        if ((same_thread && other->task == call->task) || span->tentative)
            continue;
        if (!call_is_live(other) || !other->running ||
            (same_thread && (descends_from(call, other) || descends_from(other, call))))
            continue;
        uint32_t waiter = notes_backward_caller();
        if (waiter != thread_id_of(call->thread) && waiter != thread_id_of(other->thread))
            call->shared = other->shared = true;
    }
}

static void add_span(const Call *call, int64_t now) {
    SpanRecord span = {call->entered_ns,
                       now,
                       .place = call->node->stats.owner,
                       .detail = call->first || call->warmup ? 0 : call->number,
                       .thread = thread_id_of(call->thread),
                       .filled = least(1, (double)call->host_ns / (now - call->entered_ns))};
    steps_add_call(&call->node->stats, span, call->host_ns);
}

static void count_exit(Call *call, bool failed, int64_t now) {
    call_halt(call, now);
    call->failed = failed;
    double *calls = stats_table(&call->node->stats, TABLE_CALLS);
    calls[CALLS_OPEN] -= 1;
    calls[CALLS_ERRORS] += failed;
    calls[CALLS_SYNCED] += call->synced;
    host_stats_add(call, call->span.untimed, now, call->recording->latest);
    if (call->host_ns >= LEAST_SPAN_NS && (frame_reader || call_log_on) && call_is_live(call))
        add_span(call, now);
}

static void count_cost(const Call *call, int64_t exit_began_ns) {
    bool timed = call->span.untimed == TIMED;
    int64_t cost_ns = call->cost_ns + now_ns() - exit_began_ns;
    stats_add(&call->recording->process, timed ? COST_WITH_DEVICE : COST_HOST_ONLY, cost_ns);
    budget_note_cost(timed, cost_ns);
}

/* With `sync`, the host clock stops later than the span, so it cannot stand in for an event. */
static void end_span(Call *call) {
    if (call->span.device && !call->has_ended_span && call_is_live(call)) {
        call->span.launches = heard_count().launches;
        call->span.heard =
            call->span.pair && !call->options->site->sync ? listener_work_serial() : 0;
        span_end(&call->span);
    }
    call->has_ended_span = true;
}

/* A call that had no device may have launched work all the same: CUDA may have started inside it,
 * or another thread may have worked for it. */
static Widening *widen(Call *call, bool is_timed, int64_t now) {
    EndedCall without_events = {0}, *ended = is_timed ? &call->span.pair->ended : &without_events;
    if (!(is_timed || call->span.untimed == CALLS_NO_DEVICE) || !call_log_may_widen(call))
        return NULL;
    if (!is_timed) {
        describe_ended_call(ended, call, now);
        ended->had_no_device = true;
    }
    widening_attach(ended);
    return ended->widening;
}

bool fht_call_exit(Call *call, Cursor *cursor, bool failed) {
    int64_t exit_began_ns = now_ns();
    Span *span = &call->span;
    end_span(call);
    bool captured = call_log_on && call_is_live(call) && !call->warmup &&
                    (span->untimed == CALLS_CAPTURE ||
                     (!listener_rules_out_captures() && span_was_captured(span)));
    bool has_events = span->pair;
    bool started_cuda =
        exit_began_ns - call->entered_ns >= CUDA_START_NS && span_missed_cuda_start(span);
    LoggedExit logged = {!call->warmup && !captured};
    if (call->reads_cpu || exit_began_ns - call->entered_ns >= EXPLAINED_CALL_NS)
        pauses_renew(now_ns(), FRESH_PAUSES_NS);
    bool is_on_stream = lock_call(call);
    bool is_live = call_is_live(call), is_logged = is_live && call_log_on;
    bool is_timed = is_live && is_on_stream && span->untimed == TIMED;
    /* Another thread may have resumed the call's generator since we read the clock. */
    int64_t now = later(exit_began_ns, call->since_ns);
    if (is_live)
        count_exit(call, failed, now);
    if (is_live && started_cuda)
        stats_table(&call->node->stats, TABLE_CALLS)[CALLS_STARTED_CUDA] += 1;
    if (is_on_stream && is_live)
        mark_sharers(call);
    if (is_timed)
        describe_ended_call(&span->pair->ended, call, now);
    if (is_logged) {
        logged.at_ns = now;
        logged.unclassified = is_unclassified(call, now);
        logged.widening = widen(call, is_timed, now);
        call_log_close(call, cursor, logged);
    }
    if (is_on_stream)
        span_release(span, is_timed);
    if (is_live && call->cost_ns)
        count_cost(call, exit_began_ns);
    bool moved = close_call(call, cursor);
    unlock_call(is_on_stream, has_events);
    store_file_attend_if_due();
    return moved;
}

/* Take back all that the call has counted for. The time of its children stays with its parent. */
bool fht_call_discard(Call *call, Cursor *cursor, bool is_cancelled) {
    bool has_events = call->span.pair;
    bool is_on_stream = lock_call(call);
    if (is_cancelled) {
        stats_table(&call->node->stats, TABLE_CALLS)[CALLS_OPEN] -= 1;
        call->node->entries--;
        call->passes_on = call->nested;
    }
    call->since_ns = now_ns();
    call_halt(call, call->since_ns);
    if (call->nested)
        call->parent->children_ns += call->children_ns;
    if (call_log_on)
        call_log_close(call, cursor, (LoggedExit){.at_ns = call->since_ns});
    if (is_on_stream)
        span_release(&call->span, false);
    bool moved = close_call(call, is_cancelled ? cursor : NULL);
    unlock_call(is_on_stream, has_events);
    return moved;
}

/* The context may have been made inside the region. Its work is waited for all the same. */
bool fht_call_end_span(Call *call, Span *waited) {
    *waited = (Span){0};
    if (!call_is_live(call))
        return false;
    end_span(call);
    waited->device = call->span.device;
    waited->stream = call->span.stream;
    if (waited->device)
        return false;
    span_select_device(waited, call->options->site->device, call->options->site->stream);
    return true;
}

void fht_call_wait(Call *call, const Span *waited) {
    call->synced = true;
    span_synchronize(waited);
}
