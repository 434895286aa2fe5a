#include "core/call_log.h"

#include "base/threads.h"
#include "generated/thresholds.h"
#include "core/host_lock.h"
#include "cupti/activity_buffers.h"
#include "listener/call_notes.h"
#include "core/control.h"
#include "listener/copy_contents.h"
#include "attribution/region_log.h"

atomic_bool call_log_on, call_log_awaits_cuda;
static _Atomic uint64_t default_streams[MAX_DEVICES]; /* their keys in mode exact */

/* Guarded by the host lock. */
static uint64_t latest_number = OUTSIDE;
static uint64_t first_number; /* calls with lower numbers are from before the latest restart */
static uint64_t restarts, backward_calls;
static Call *newest_early;

uint64_t call_log_stream_of(const Span *span) {
    if (!span->device)
        return 0;
    if (control_mode == MODE_AUTO)
        return heard_stream_key(span->device->context, span->stream);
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

/* Reading it takes system calls, so it is left out of calls that are likely to be short. */
bool call_log_wants_cpu_time(const Call *call) {
    return (call_log_on || call_log_awaits_cuda) && !call->host_only &&
           (call->node->entries <= FIRST_TIMED_CALLS ||
            call->node->latest_host_ns >= EXPLAINED_CALL_NS);
}

void call_log_add_early(Call *call) {
    call->early_thread = os_thread_id();
    if ((call->older_early = newest_early))
        newest_early->newer_early = call;
    newest_early = call;
}

void call_log_remove_early(Call *call) {
    if (call->older_early)
        call->older_early->newer_early = call->newer_early;
    *(call->newer_early ? &call->newer_early->older_early : &newest_early) = call->older_early;
    call->early_thread = 0;
}

/* Where the log shows `thread`, if this is its innermost call. */
static uint64_t place_on(const Call *call, uint64_t thread) {
    if (!call || !call_is_live(call) || call->thread != thread)
        return OUTSIDE;
    return call->log_number >= first_number ? call->log_number : IN_UNSEEN_CALL;
}

static uint64_t place_of(const Call *call) {
    return place_on(call, this_thread());
}

static uint64_t place_around(const Call *call) {
    bool is_seen = call->nested && call->parent->log_number >= first_number;
    return is_seen ? call->parent->log_number : IN_UNSEEN_CALL;
}

/* Until a thread shows up in the log, it counts as outside all regions, unless some running call
 * `is_unseen`. */
static void log_restart(bool is_unseen) {
    Recording *recording = call_log_on ? current_recording : NULL;
    first_number = latest_number + 1;
    restarts++;
    contents_begin_run();
    region_log_add((LogEntry){.kind = LOG_RESTART,
                              .call = is_unseen ? IN_UNSEEN_CALL : OUTSIDE,
                              .other = backward_calls,
                              .stats = recording ? &recording->process : NULL,
                              .generation = recording ? recording->generation : 0,
                              .awaits_store = call_log_on && !recording});
}

static int64_t running_calls(void) {
    Recording *recording = call_log_on ? current_recording : NULL;
    return recording ? recording->running : 0;
}

void call_log_restart(const Cursor *cursor) {
    int64_t running_elsewhere = running_calls();
    const Call *innermost = cursor_innermost(cursor);
    for (const Call *call = innermost; place_of(call) != OUTSIDE; call = call->parent)
        running_elsewhere -= call->running;
    log_restart(running_elsewhere > 0);
    region_log_add((LogEntry){.kind = LOG_MOVE, .call = place_of(innermost)});
}

/* A host-only call gets no number: its GPU work belongs to the call around it. `thread` is 0 for
 * this thread. */
static void log_open(Call *call, uint32_t thread, int64_t at_ns) {
    call->has_log_number = !call->host_only;
    call->log_number = call->host_only ? place_around(call) : ++latest_number;
    call->heard = heard_count();
    if (call->has_log_number)
        region_log_add((LogEntry){.at_ns = at_ns,
                                  .thread = thread,
                                  .kind = LOG_OPEN,
                                  .call = call->log_number,
                                  .other = place_around(call),
                                  .stats = &call->node->stats,
                                  .generation = call->recording->generation,
                                  .stream = call->log_stream,
                                  .owner = call->node->stats.owner,
                                  .is_warming_up = call->first || call->warmup,
                                  .is_hook = call->options->site->is_hook});
}

void call_log_open(Call *call, const Cursor *cursor, uint64_t stream) {
    if (region_log_may_resume())
        call_log_restart(cursor);
    call->log_stream = stream;
    int64_t now = now_ns();
    log_open(call, 0, now);
    call_log_move(skip_abandoned(call->parent), call, now);
}

void call_log_resume(Call *call) {
    if (call->has_log_number)
        region_log_add(
            (LogEntry){.kind = LOG_RESUME, .call = call->log_number, .other = place_around(call)});
    else
        call->log_number = place_around(call);
}

static uint32_t add_to_hash(uint32_t hash, Text text) {
    for (size_t index = 0; index < text.size; index++)
        hash = hash * 31 + (unsigned char)text.bytes[index];
    return hash * 31 + 1;
}

/* From the region's names, so that its estimates outlive a reset. */
static uint32_t hash_of(Node *node) {
    if (!node->name_hash) {
        node->name_hash = add_to_hash(0, node->key);
        for (const Path *path = node->path; path; path = path->parent)
            node->name_hash = add_to_hash(node->name_hash, path->name);
    }
    return node->name_hash;
}

/* Even a move that changes nothing is logged: it shows whether the thread has switched tasks. */
void call_log_move(const Call *from, const Call *to, int64_t now) {
    uint64_t place = place_of(to);
    launching_region = place == OUTSIDE ? 0 : hash_of(to->node);
    region_log_add((LogEntry){now, .kind = LOG_MOVE, .call = place, .other = place_of(from)});
}

bool call_log_may_widen(const Call *call) {
    return call->has_log_number && call->log_number >= first_number && !call->warmup &&
           !call->options->site->has_stream && control_is_running() &&
           (control_mode == MODE_EXACT || heard_other_stream_since(call->heard, call->log_stream));
}

static float off_cpu_ns(const Call *call, LoggedExit exit) {
    if (!call->reads_cpu || !exit.counts || exit.unclassified || call->thread != this_thread())
        return -1;
    int64_t ns = pauses_of_thread()->totals.ns[PAUSE_OFF_CPU] - call->pauses.ns[PAUSE_OFF_CPU];
    return later(0, earlier(ns, call->host_ns));
}

void call_log_close(const Call *call, const Cursor *cursor, LoggedExit exit) {
    if (cursor_innermost(cursor) == call)
        call_log_move(call, skip_abandoned(call->parent), exit.at_ns);
    call->node->latest_host_ns = call->host_ns;
    if (call->host_only && exit.counts && !exit.unclassified &&
        call->host_ns >= DEFAULT_GAP_MS * MILLISECOND)
        region_log_add((LogEntry){exit.at_ns, .kind = LOG_HOST_CALL, .other = call->host_ns,
                                  .stats = &call->node->stats,
                                  .generation = call->recording->generation});
    bool did_work = exit.counts && !call->failed;
    if (call->has_log_number &&
        !region_log_add((LogEntry){exit.at_ns, .kind = LOG_CLOSE, .call = call->log_number,
                                   .host_ns = exit.counts ? call->host_ns : -1,
                                   .flops = did_work ? call->options->flops : -1,
                                   .bytes = did_work ? call->options->bytes : -1,
                                   .widening = exit.widening, .off_cpu_ns = off_cpu_ns(call, exit),
                                   .first = call->first, .unclassified = exit.unclassified,
                                   .is_stall = call->is_stall,
                                   .follows_work = !call->options->site->has_stream}))
        widening_give_work(exit.widening, (WorkSpan){.is_unknown = control_mode == MODE_AUTO});
}

void call_log_switch(bool on, const Cursor *cursor) {
    for (int ordinal = 0; on && ordinal < MAX_DEVICES; ordinal++)
        default_streams[ordinal] = 0;
    host_lock();
    if (atomic_exchange(&call_log_on, on) != on)
        call_log_restart(cursor);
    host_unlock();
}

/* A call that has ever been suspended may have changed threads. */
static bool can_log_late(const Call *call) {
    return call_is_live(call) && call->running && !call->host_ns;
}

void call_log_begin_with_cuda(void) {
    host_lock();
    call_log_on = true;
    int64_t unseen = running_calls();
    Call *oldest = NULL;
    for (Call *call = newest_early; call; oldest = call, call = call->older_early)
        unseen -= can_log_late(call);
    log_restart(unseen > 0);
    for (Call *call = oldest; call; call = call->newer_early)
        if (can_log_late(call)) {
            log_open(call, call->early_thread, call->entered_ns);
            region_log_add(
                (LogEntry){.thread = call->early_thread,
                           .kind = LOG_MOVE,
                           .call = place_on(call, call->thread),
                           .other = place_on(skip_abandoned(call->parent), call->thread)});
        }
    host_unlock();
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

uint64_t fht_begin_backward(void) {
    notes_lend_line(false);
    host_lock();
    uint64_t began = restarts;
    backward_calls++;
    if (call_log_on)
        region_log_add((LogEntry){.kind = LOG_BACKWARD_BEGIN});
    host_unlock();
    return began;
}

void fht_end_backward(uint64_t began) {
    notes_end_loan();
    host_lock();
    backward_calls--;
    if (call_log_on)
        region_log_add((LogEntry){.kind = LOG_BACKWARD_END, .other = began != restarts});
    host_unlock();
}

LibraryWait fht_library_wait_begin(void) {
    return (LibraryWait){notes_lend_line(true), now_ns()};
}

void fht_library_wait_end(LibraryWait wait) {
    bool has_downloaded = notes_end_loan();
    if (!wait.source)
        return;
    fht_pauses_add(PAUSE_GPU_WAIT, now_ns() - wait.start_ns);
    if (has_downloaded)
        sources_count_wait(wait.source);
    host_lock();
    if (call_log_on)
        region_log_add((LogEntry){.kind = LOG_LIBRARY_WAIT,
                                  .call = wait.source,
                                  .other = wait.start_ns,
                                  .has_downloaded = has_downloaded});
    host_unlock();
}
