/* Entering and leaving regions: nesting, host time, and the hand-over to the device side.
 *
 * Any call into Python may let another thread reset the recorder. That is safe here, because a call
 * owns its node and the node its store: late writes go to a store that nobody reads. */
#include "bindings/python/objects.h"

#include "base/clock.h"
#include "core/exact_mode.h"
#include "cuda/readback_thread.h"

/* One call in this many also times the recorder itself. A prime, so that it fits no loop. */
#define COST_PERIOD 31

static Freelist freelist;

static bool is_live(const Call *call) {
    return call->node->store == recorder.store;
}

/* A thread starts at the root even if it was given a copy of another's context. */
static bool can_nest(const Call *parent, const Site *site, uint64_t thread) {
    return parent && !site->root && parent->thread == thread && is_live(parent);
}

static bool descends_from(const Call *call, const Call *ancestor) {
    while (call && call != ancestor)
        call = call->parent;
    return call != NULL;
}

static bool is_inside_itself(const Node *node, const Call *parent) {
    for (; parent; parent = parent->nested ? parent->parent : NULL)
        if (parent->region && parent->node->children == node->children)
            return true;
    return false;
}

static double *process_table(StoreObject *store) {
    return stats_table(&store->process, 0);
}

static void run(Call *call, int64_t now) {
    StoreObject *store = call->node->store;
    call->running = true;
    call->since_ns = now;
    if (store->running++ == 0)
        process_table(store)[PROCESS_COVERED_SINCE_NS] = now - store->origin_ns + 1;
    if (call->nested && (call->parent->running_children++ || !call->parent->running))
        call->parent->overlapped = true;
}

static void halt(Call *call, int64_t now) {
    if (unlikely(!call->running))
        return;
    call->running = false;
    call->host_ns += now - call->since_ns;
    call->overlapped |= call->running_children > 0;
    if (call->nested) {
        call->parent->running_children--;
        call->parent->children_ns += now - call->since_ns;
    }
    StoreObject *store = call->node->store;
    double *process = process_table(store);
    process[PROCESS_LATEST_NS] = now - store->origin_ns;
    if (--store->running == 0) {
        process[PROCESS_COVERED_NS] +=
            process[PROCESS_LATEST_NS] + 1 - process[PROCESS_COVERED_SINCE_NS];
        process[PROCESS_COVERED_SINCE_NS] = 0;
    }
}

RARE static void synchronize(const Span *span) {
    PyThreadState *state = PyEval_SaveThread();
    span_synchronize(span);
    PyEval_RestoreThread(state);
}

static Call *new_call(Node *node, Call *parent, bool nested, const PyThreadState *thread) {
    Call *call = freelist_new(&freelist, &CallType);
    if (!call)
        return NULL;
    memset(&call->region, 0, offsetof(Call, context) - offsetof(Call, region));
    call->node = (Node *)Py_NewRef(node);
    call->parent = (Call *)Py_XNewRef(parent);
    call->nested = nested;
    call->recursive = nested && is_inside_itself(node, parent);
    call->thread = thread->id;
    call->weight = 1;
    return call;
}

/* Sets `call` to a new, unopened call of `region`, or to NULL. Returns -1 for an interrupt. */
static int prepare(const PyThreadState *thread, Region *region, Call **call) {
    Call *parent = (Call *)Py_XNewRef(current_call(thread));
    bool nested = can_nest(parent, region->site, thread->id);
    Node *node;
    int status = hooks_find_node(nested ? parent->node : NULL, region, &node);
    *call = node ? new_call(node, parent, nested, thread) : NULL;
    if (node && !*call)
        PyErr_Clear();
    Py_XDECREF(node);
    Py_XDECREF(parent);
    return status;
}

static void take_number(Call *call, const Site *site) {
    int64_t number = call->node->entries++;
    call->first = number == 0;
    call->warmup = number < site->warmup;
}

HOT int call_enter(Region *region, int device) {
    static unsigned until_cost = 1;
    Site *site = region->site;
    int64_t began = likely(until_cost--) ? 0 : now_ns();
    if (unlikely(began))
        until_cost = COST_PERIOD - 1;
    PyThreadState *thread = PyThreadState_Get();
    Call *call;
    int status = prepare(thread, region, &call);
    if (unlikely(!call)) {
        region->skipped += status == 0;
        return status;
    }
    Span *span = &call->span;
    bool chosen;
    if (select_stream_at_entry(call, site, device, &chosen) < 0) {
        Py_DECREF(call);
        return -1;
    }
    if (unlikely(site->sync && span->device)) {
        int64_t before = now_ns();
        synchronize(span);
        if (call->nested)
            call->parent->children_ns += now_ns() - before;
    }
    if (unlikely(recorder.nvtx) && hooks_begin_range(call->node, &call->range) < 0) {
        Py_DECREF(call);
        return -1;
    }
    set_current(thread, call);

    take_number(call, site);
    call->context = thread->context;
    call->region = region;
    call->next_open = region->open;
    call->skipped_before = region->skipped;
    region->open = call;
    region->skipped = 0;
    stats_table(&call->node->stats, TABLE_CALLS)[CALLS_OPEN] += 1;
    if (likely(span->device)) {
        if (call->nested && (call->parent->span.device != span->device ||
                             call->parent->span.stream != span->stream))
            stats_table(&call->node->stats, TABLE_CALLS)[CALLS_APART] += 1;
        span_begin(span, span->stream, chosen && !call->warmup);
    }
    if (unlikely(exact_on))
        exact_open(call, device == DEVICE_HOST);
    call->entered_ns = now_ns();
    run(call, call->entered_ns);
    if (likely(span->pair))
        span_announce(span, dense_sampling_until(call));
    if (unlikely(began && !call->first && !site->sync))
        call->cost_ns = call->entered_ns - began + 1;
    return 0;
}

/* Which of the region's calls an exit closes: this context's innermost, else the newest. */
static Call *call_to_close(Region *region) {
    if (unlikely(region->skipped)) {
        region->skipped--;
        return NULL;
    }
    if (unlikely(region->open && region->open->next_open))
        for (Call *call = current_call(PyThreadState_Get()); call; call = call->parent)
            if (call->region == region)
                return call;
    return region->open;
}

/* Take the call out of its region and its context, and drop the region's reference. */
static void close_call(Call *call) {
    Region *region = call->region;
    Call **link = &region->open;
    while (unlikely(*link != call))
        link = &(*link)->next_open;
    *link = call->next_open;
    region->skipped += call->skipped_before;
    call->region = NULL;

    /* A closed call lets go of other closed ones, or sliding or respawning calls would chain up. */
    Call *parent = call->parent, *outer = skip_abandoned(parent);
    call->nested = false;
    PyThreadState *thread = PyThreadState_Get();
    call->abandoned = unlikely(current_call(thread) != call || thread->context != call->context);
    call->parent = call->abandoned ? (Call *)Py_XNewRef(outer) : NULL;
    if (!call->abandoned)
        set_current(thread, outer);
    Py_XDECREF(parent);
    Py_CLEAR(call->stream_owner);
    PyObject *range = call->range;
    Py_DECREF(call);
    if (unlikely(range))
        hooks_end_range(range);
}

/* Of two calls that overlap on a stream, the first to leave marks both. */
static void mark_sharers(Call *call) {
    if (unlikely(call->span.tentative || call->span.stream == STREAM_PER_THREAD))
        return;
    for (Span *span = call->span.queue->open; span; span = span->older) {
        Call *other = (Call *)((char *)span - offsetof(Call, span));
        bool same_thread = other->thread == call->thread;
        if ((same_thread && other->context == call->context) || span->tentative)
            continue;
        if (!is_live(other) || !other->running ||
            (same_thread && (descends_from(call, other) || descends_from(other, call))))
            continue;
        call->shared = other->shared = true;
    }
}

/* The context may have been made inside the region; its work is waited for all the same. */
RARE static void wait_at_exit(Call *call, const Site *site) {
    Span span = call->span;
    if (!span.device) {
        Py_CLEAR(call->stream_owner);
        if (select_stream(call, &span, site, site->device) < 0)
            raise_later();
    }
    if (span.device) {
        stats_table(&call->node->stats, TABLE_CALLS)[CALLS_SYNCED] += 1;
        synchronize(&span);
    }
}

HOT void call_exit(Region *region, bool failed) {
    Call *call = call_to_close(region);
    if (!call)
        return;
    int64_t now = now_ns();
    if (unlikely(!is_live(call))) {
        span_release(&call->span, false);
        close_call(call);
        return;
    }
    span_end(&call->span);
    if (unlikely(region->site->sync)) {
        Py_INCREF(call);
        wait_at_exit(call, region->site);
        bool closed_meanwhile = !call->region;
        Py_DECREF(call);
        if (closed_meanwhile)
            return;
        now = now_ns();
    }
    halt(call, now);
    double *calls = stats_table(&call->node->stats, TABLE_CALLS);
    calls[CALLS_OPEN] -= 1;
    calls[CALLS_ERRORS] += call->failed = failed;
    int untimed = call->span.untimed;
    host_stats_add(call, region, untimed, now);
    if (likely(call->span.queue)) {
        mark_sharers(call);
        if (likely(untimed == TIMED))
            describe_ended_call(&call->span.pair->ended, call, region, now);
        span_release(&call->span, untimed == TIMED);
    }
    if (unlikely(exact_on))
        exact_close(call, region, is_unclassified(call, now));
    int64_t cost_ns = call->cost_ns;
    close_call(call);
    if (unlikely(cost_ns && recorder.store)) {
        cost_ns += now_ns() - now;
        stats_add(&recorder.store->process, untimed == TIMED ? COST_WITH_DEVICE : COST_HOST_ONLY,
                  cost_ns);
        budget_note_cost(untimed == TIMED, cost_ns);
    }
}

/* End a call that leaves no figures. Its own time stays with its parent. */
static void discard(Call *call) {
    int64_t now = now_ns();
    call->since_ns = now;
    halt(call, now);
    if (call->nested)
        call->parent->children_ns += call->children_ns;
    if (unlikely(exact_on))
        exact_close(call, NULL, false);
    span_release(&call->span, false);
    close_call(call);
}

void call_cancel(Region *region) {
    Call *call = call_to_close(region);
    if (call) {
        stats_table(&call->node->stats, TABLE_CALLS)[CALLS_OPEN] -= 1;
        call->node->entries--;
        discard(call);
    }
}

/* Nobody can leave these calls any more. They stay counted as open. */
void call_abandon_all(Region *region) {
    while (region->open) {
        region->open->context = region; /* not a context, so that no variable is set from here */
        discard(region->open);
    }
}

/* A generator yields: it, and any region open inside it, stop counting and stop being current. */
void call_suspend(Region *region) {
    Call *call = region->open;
    if (!call || !call->running)
        return;
    int64_t now = now_ns();
    PyThreadState *thread = PyThreadState_Get();
    Call *inner = current_call(thread);
    if (!descends_from(inner, call))
        inner = call;
    for (Call *step = inner; step != call; step = step->parent)
        halt(step, now);
    halt(call, now);
    if (unlikely(exact_on))
        exact_move(current_call(thread), skip_abandoned(call->parent));
    Py_XSETREF(region->inner, (Call *)Py_NewRef(inner));
    set_current(thread, skip_abandoned(call->parent));
}

static void run_from_outside_in(Call *call, Call *outermost, int64_t now, PyThreadState *thread) {
    if (call != outermost)
        run_from_outside_in(call->parent, outermost, now, thread);
    call->thread = thread->id;
    call->context = thread->context;
    if (unlikely(exact_on))
        exact_resume(call);
    if (call->region && !call->running)
        run(call, now);
}

void call_resume(Region *region, bool as_current) {
    Call *call = region->open, *suspended = region->inner;
    if (!call || !suspended)
        return;
    region->inner = NULL;
    Call *inner = skip_abandoned(suspended);
    if (!descends_from(inner, call))
        inner = call;
    PyThreadState *thread = PyThreadState_Get();
    Call *consumer = current_call(thread), *former = NULL;
    if (!descends_from(consumer, call)) { /* a task that it spawned may be its consumer */
        former = call->parent;
        call->parent = (Call *)Py_XNewRef(consumer);
        call->nested = can_nest(consumer, region->site, thread->id);
    }
    Py_INCREF(inner);
    if (as_current)
        set_current(thread, inner); /* may run finalizers, which may close calls */
    if (region->open == call)
        run_from_outside_in(descends_from(inner, call) ? inner : call, call, now_ns(), thread);
    if (exact_on && as_current && current_call(thread) == inner)
        exact_move(skip_abandoned(call->parent), inner);
    Py_DECREF(inner);
    Py_XDECREF(former);
    Py_DECREF(suspended);
}

int call_record(Region *region, int64_t host_ns, int64_t device_ns) {
    Call *call;
    int status = prepare(PyThreadState_Get(), region, &call);
    if (!call)
        return status;
    take_number(call, region->site);
    int64_t now = now_ns();
    call->host_ns = host_ns;
    call->entered_ns = now - host_ns;
    call->thread = 0; /* nobody knows where or when it ran */
    if (call->nested &&
        (call->parent->children_ns += Py_MIN(host_ns, INT64_MAX / 4)) > INT64_MAX / 2)
        call->parent->children_ns = INT64_MAX / 2;
    host_stats_add(call, region, device_ns < 0 ? CALLS_NO_DEVICE : TIMED, now);
    if (device_ns >= 0 && !call->warmup) {
        EndedCall ended = {0};
        describe_ended_call(&ended, call, region, now);
        device_stats_add(&ended, device_ns, -1, (BusyTotals){0});
    }
    Py_DECREF(call);
    return 0;
}

/* Walks the chain of parents in a loop: it can be longer than the C stack allows. */
static void call_dealloc(Call *call) {
    while (call) {
        Call *parent = call->parent;
        Py_XDECREF(call->stream_owner);
        Py_DECREF(call->node);
        freelist_free(&freelist, call);
        if (parent && Py_REFCNT(parent) > 1) {
            Py_DECREF(parent);
            return;
        }
        call = parent;
    }
}

PyTypeObject CallType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "fhelium_trace.recording._native.Call",
    .tp_basicsize = sizeof(Call),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)call_dealloc,
};
