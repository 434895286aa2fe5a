#include "core/call.h"

#include <stdlib.h>

#include "base/threads.h"
#include "core/host_lock.h"

enum { REMEMBERED_THREADS = 4096 };
static _Atomic uint32_t thread_ids[REMEMBERED_THREADS];
static _Thread_local uint64_t number;

SELDOM static uint64_t number_thread(void) {
    static _Atomic uint64_t threads;
    number = ++threads;
    thread_ids[number % REMEMBERED_THREADS] = os_thread_id();
    return number;
}

uint64_t this_thread(void) {
    return number ?: number_thread();
}

uint32_t thread_id_of(uint64_t thread) {
    return thread_ids[thread % REMEMBERED_THREADS];
}

void this_thread_after_fork(void) {
    thread_ids[number % REMEMBERED_THREADS] = os_thread_id();
}

/* Freed calls are quicker to reuse than to allocate. AddressSanitizer must see each one freed. */
#if defined(__SANITIZE_ADDRESS__) || defined(NO_FREELIST)
enum { FREELIST_LENGTH = 0 };
#else
enum { FREELIST_LENGTH = 8 };
#endif
static Call *freelist; /* linked through `parent` */
static int free_calls;

Call *call_allocate(void) {
    Call *call = freelist ?: malloc(sizeof *call + BINDING_BYTES);
    if (freelist) {
        freelist = call->parent;
        free_calls--;
    }
    if (call) {
        memset(call, 0, sizeof *call + BINDING_BYTES);
        call->references = 1;
    }
    return call;
}

static void call_free(Call *call) {
    if (free_calls == FREELIST_LENGTH) {
        free(call);
        return;
    }
    call->parent = freelist;
    freelist = call;
    free_calls++;
}

/* A loop, because the chain of parents can be longer than the stack allows. */
void call_release(Call *call) {
    while (call && --call->references == 0) {
        Call *parent = call->parent;
        recording_release(call->recording);
        call_free(call);
        call = parent;
    }
}

bool descends_from(const Call *call, const Call *ancestor) {
    while (call && call != ancestor)
        call = call->parent;
    return call != NULL;
}

bool is_inside_itself(const Node *node, const Call *parent) {
    for (; parent; parent = parent->nested ? parent->parent : NULL)
        if (parent->options && parent->node->path == node->path)
            return true;
    return false;
}

void call_run(Call *call, int64_t now) {
    call->running = true;
    call->since_ns = now;
    if (!call->is_quick)
        recording_add_running(call->recording, now);
    if (call->nested && (call->parent->running_children++ || !call->parent->running))
        call->parent->overlapped = true;
}

void call_halt(Call *call, int64_t now) {
    if (!call->running)
        return;
    call->running = false;
    call->host_ns += now - call->since_ns;
    call->overlapped |= call->running_children > 0;
    if (call->nested) {
        Call *parent = call->parent;
        parent->running_children--;
        while (parent->passes_on && parent->parent)
            parent = parent->parent;
        parent->children_ns += now - call->since_ns;
    }
    if (!call->is_quick)
        recording_remove_running(call->recording, now);
}

void cursor_move(Cursor *cursor, Call *call) {
    Call *former = cursor->call;
    cursor->call = call_retain(call);
    call_release(former);
}

void fht_cursor_assign(Cursor *cursor, const Cursor *source) {
    host_lock();
    cursor_move(cursor, source ? source->call : NULL);
    host_unlock();
}

const Call *fht_cursor_find(const Cursor *cursor, const CallOptions *options) {
    host_lock();
    const Call *call = cursor_innermost(cursor);
    while (call && call->options != options)
        call = call->parent;
    host_unlock();
    return call;
}

void fht_call_mark_partial(const Call *call) {
    host_lock();
    node_claim(call->node);
    if (call_is_live(call))
        stats_table(&call->node->stats, TABLE_CALLS)[CALLS_PARTIAL] += 1;
    host_unlock();
}
