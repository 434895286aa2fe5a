#include "core/quick_calls.h"

#include "base/pages.h"
#include "generated/thresholds.h"
#include "core/call_log.h"
#include "core/host_stats.h"

enum { KNOWN_REGIONS = 1024 };

typedef struct KnownRegion {
    const Path *parent;
    Node *node;
} KnownRegion;

static _Thread_local QuickThread own;
static atomic_bool has_native_calls; /* spares pure Python programs the look at `own` */

QuickThread *quick_thread(void) {
    has_native_calls = true;
    own.pauses = pauses_of_thread();
    return &own;
}

static void promote(Call *call) {
    if (!call || !call->is_quick)
        return;
    promote(call->parent);
    call->is_quick = false;
    call->references = 1;
    call->recording->references++;
    call_retain(call->parent);
    recording_add_running(call->recording,
                          later(call->entered_ns, recording_latest_ns(call->recording)));
    if (call_log_on && call_is_live(call)) {
        call_log_resume(call);
        call_log_move(call->parent, call, now_ns());
    } else if (call_log_awaits_cuda) {
        call_log_add_early(call);
    }
}

static void catch_up(QuickThread *thread) {
    if (thread->exited_ns)
        recording_add_quick_time(thread->recording, thread->unreported_ns, thread->exited_ns);
    thread->unreported_ns = thread->exited_ns = 0;
    promote(thread->innermost);
}

/* A native call that was left open in a call that has ended is around nothing any more. */
static Call *inner_of(Call *native, Call *other) {
    Call *step = native;
    while (step && step != other && (step->options || step->abandoned))
        step = step->parent;
    return native && step == other ? native : other;
}

static Call *open_loose_call(QuickThread *thread) {
    Call *call = thread->loose.call;
    while (call && !(call->is_loose && call->options))
        call = call->parent;
    cursor_move(&thread->loose, call);
    return call;
}

Call *innermost_of_thread(const Cursor *cursor) {
    Call *interpreted = cursor_innermost(cursor);
    if (!atomic_load_explicit(&has_native_calls, memory_order_relaxed))
        return interpreted;
    catch_up(&own);
    Call *outer = own.loose.call ? inner_of(open_loose_call(&own), interpreted) : interpreted;
    return inner_of(own.innermost, outer);
}

void quick_calls_add_loose(Call *call) {
    host_lock();
    call->is_loose = true;
    cursor_move(&own.loose, call);
    host_unlock();
}

void quick_calls_promote(void) {
    host_lock();
    catch_up(&own);
    host_unlock();
}

static KnownRegion *slot_of(const QuickThread *thread, const Path *parent,
                            const CallOptions *options) {
    uint64_t hash = (uintptr_t)parent + options->site->name.hash * 31 + options->key.hash;
    return &thread->known[(hash * HASH_MULTIPLIER >> 32) % KNOWN_REGIONS];
}

static Node *known_node(const QuickThread *thread, const Call *parent, const CallOptions *options) {
    const Path *path = parent ? parent->node->path : NULL;
    const KnownRegion *known = slot_of(thread, path, options);
    Node *node = known->node;
    bool fits = node && known->parent == path && text_equals(node->key, options->key) &&
                text_equals(node->path->name, options->site->name) &&
                node->path->module.hash == options->site->module.hash;
    return fits ? node : NULL;
}

static bool has_no_device(const Site *site) {
    if (site->device == DEVICE_HOST || !cuda.loaded)
        return true;
    Span span;
    span_select_device(&span, site->device, site->stream);
    return !call_log_on && !span.device && span.untimed == CALLS_NO_DEVICE;
}

Call *quick_call_new(void) {
    return calloc_apart(sizeof(Call) + BINDING_BYTES);
}

bool quick_call_enter(QuickThread *thread, Call *call, const CallOptions *options,
                      Call *interpreted) {
    Call *parent = thread->innermost;
    if (!thread->recording || thread->recording != current_recording || thread->loose.call)
        return false;
    if (interpreted && (!parent || interpreted->since_ns > parent->entered_ns)) {
        if (interpreted != thread->parent)
            return false;
        parent = interpreted;
    }
    if (parent && !(parent->running && can_nest(parent, options->site, thread->number)))
        return false;
    Node *node = known_node(thread, parent, options);
    if (!node || !has_no_device(options->site))
        return false;
    call->recording = thread->recording;
    call->node = node;
    call->parent = parent;
    call->options = options;
    call->thread = thread->number;
    call->is_quick = true;
    call->nested = parent;
    call->recursive = is_inside_itself(node, parent);
    call->host_only = options->site->device == DEVICE_HOST;
    call->span.untimed = CALLS_NO_DEVICE;
    call->weight = 1;
    call->host_ns = call->children_ns = call->child_excess_ns = 0;
    call->slow_child = call->running_children = call->overlapped = 0;
    call->pauses = thread->pauses->totals;
    spin_lock(&node->lock);
    int64_t now = call->entered_ns = now_ns();
    bool is_due = now - thread->pauses->cpu_read_ns > (int64_t)EXPLAINED_CALL_NS;
    if (!is_due) {
        call->number = node->entries++;
        stats_table(&node->stats, TABLE_CALLS)[CALLS_OPEN] += 1;
    }
    spin_unlock(&node->lock);
    if (!is_due)
        call_run(call, now);
    return !is_due;
}

bool quick_call_exit(QuickThread *thread, Call *call) {
    Node *node = call->node;
    int64_t now = now_ns();
    if (now - call->entered_ns >= (int64_t)EXPLAINED_CALL_NS || !call_is_live(call)) {
        slot_of(thread, call->parent ? call->parent->node->path : NULL, call->options)->node = NULL;
        quick_calls_promote();
        return false;
    }
    call_halt(call, now);
    spin_lock(&node->lock);
    stats_table(&node->stats, TABLE_CALLS)[CALLS_OPEN] -= 1;
    host_stats_add(call, CALLS_NO_DEVICE, now,
                   call->recording->quick_threads[thread->place].latest);
    spin_unlock(&node->lock);
    thread->unreported_ns += call->parent ? 0 : call->host_ns;
    thread->exited_ns = now;
    return true;
}

static void leave_recording(QuickThread *thread) {
    catch_up(thread);
    call_release(thread->parent);
    if (thread->recording) {
        thread->recording->quick_threads[thread->place].is_taken = false;
        recording_release(thread->recording);
    }
    free(thread->known);
    *thread = (QuickThread){
        .innermost = thread->innermost, .loose = thread->loose, .pauses = thread->pauses};
}

static void join_recording(QuickThread *thread, Recording *recording) {
    int place = 0;
    while (place < MOST_QUICK_THREADS && recording->quick_threads[place].is_taken)
        place++;
    if (place == MOST_QUICK_THREADS)
        return;
    Latest **latest = &recording->quick_threads[place].latest;
    if (!(*latest = *latest ?: calloc_apart(sizeof **latest)) ||
        !(thread->known = calloc(KNOWN_REGIONS, sizeof *thread->known)))
        return;
    recording->quick_threads[place].is_taken = true;
    recording->references++;
    thread->recording = recording;
    thread->place = place;
    thread->number = this_thread();
}

static void allow(QuickThread *thread, Call *call) {
    Node *node = call->node;
    Call *parent = call->parent;
    if (!node->has_quick_calls) {
        node->has_quick_calls = true;
        node->next_with_quick_calls = call->recording->tree.with_quick_calls;
        call->recording->tree.with_quick_calls = node;
    }
    const Path *path = parent ? parent->node->path : NULL;
    *slot_of(thread, path, call->options) = (KnownRegion){path, node};
    if (parent && !(parent->options && parent->options->site->is_native)) {
        call_retain(parent);
        call_release(thread->parent);
        thread->parent = parent;
    }
}

void quick_calls_allow(Call *call) {
    if (virtual_clock || call->span.device || call->limit || call->warmup)
        return;
    host_lock();
    if (own.recording != call->recording && call_is_live(call)) {
        leave_recording(&own);
        join_recording(&own, call->recording);
    }
    if (own.recording == call->recording && call->nested == (call->parent != NULL))
        allow(&own, call);
    host_unlock();
}

void quick_calls_end_thread(void) {
    host_lock();
    leave_recording(&own);
    cursor_move(&own.loose, NULL);
    host_unlock();
}
