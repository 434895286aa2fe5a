/* One pass through a region, and the chain of calls around it.
 *
 * A binding drives a call through call_entry.h and call_exit.h. Everything here needs the host
 * lock, but for the functions that start with fht_. */
#pragma once
#include "core/recording.h"
#include "listener/heard_calls.h"
#include "store/pauses.h"

typedef struct Call {
    int64_t references;
    Recording *recording; /* holds a reference */
    Node *node;
    struct Call *parent;        /* holds a reference: the innermost call at entry */
    const CallOptions *options; /* NULL unless the call is open */
    uint64_t thread;            /* see this_thread() */
    const void *task;           /* as in a Cursor */
    int64_t entered_ns;
    int64_t since_ns;    /* when it last started running */
    int64_t host_ns;     /* up to `since_ns` */
    int64_t children_ns; /* host time of the calls nested in it */
    int64_t cost_ns;     /* if not 0, the recorder's own time is being measured on this call */
    int running_children;
    float weight; /* as in an EndedCall */
    /* These explain a slow call. */
    int64_t number; /* among its region's calls, from 0 */
    Pauses pauses;  /* at entry */
    int64_t child_excess_ns;
    uint32_t slow_child; /* the owner that took that much more than usual */
    bool is_stall;       /* it says nothing of the typical call, so it gets no class */
    /* These are call_log.c's. */
    uint64_t log_number; /* of the call that its GPU work belongs to */
    uint64_t log_stream;
    HeardCount heard; /* at entry */
    struct Call *older_early,
        *newer_early;      /* among the calls that were entered before CUDA started */
    uint32_t early_thread; /* os_thread_id(), while it is among those */
    bool reads_cpu;
    bool has_log_number; /* that number is its own */
    bool nested;         /* its time counts as a child's in `parent` */
    bool running;        /* open and not suspended */
    bool abandoned;      /* closed while not innermost, so cursors may still point at it */
    bool passes_on;      /* it was cancelled, so its running children count as its parent's */
    bool overlapped;     /* its children overlapped, so it has no self time */
    bool recursive;      /* it is inside a call of its own region */
    bool shared;         /* a call of another thread or task was open on its stream */
    bool is_quick;       /* see quick_calls.h */
    bool is_loose;       /* see native_calls.h */
    bool first, warmup, failed;
    /* Only the thread that is entering or leaving the call uses these, and needs no lock. */
    Limit limit;         /* why it is counted in the overflow region, if it is */
    bool host_only;      /* it was entered with DEVICE_HOST */
    bool chosen;         /* `every` wants device time for it */
    bool reused_stream;  /* see reuse_previous_stream() */
    bool has_ended_span; /* the end event has been dealt with */
    bool has_awaited; /* set by the binding: other tasks have run on its thread since its entry */
    bool synced;      /* it waited for the GPU at exit */
    Span span;
} Call;

/* A call's memory has this many bytes after it, which are its binding's to use. */
enum { BINDING_BYTES = 40 };

/* Where a thread or a task stands. A binding keeps one for each, and passes it with every step. */
typedef struct {
    Call *call;       /* holds a reference: the innermost call, or NULL */
    const void *task; /* tells the tasks of one thread apart; compared, never followed */
} Cursor;

/* A number for the calling thread, from 1. It is never reused. Needs no lock. */
uint64_t this_thread(void);

/* Its os_thread_id(), unless thousands of threads have been numbered since. Needs no lock. */
uint32_t thread_id_of(uint64_t thread);
void this_thread_after_fork(void);

/* Zeroed, with one reference. NULL when memory runs out. */
Call *call_allocate(void);

static inline Call *call_retain(Call *call) {
    if (call)
        call->references++;
    return call;
}

/* `call` may be NULL. */
void call_release(Call *call);

/* False once a reset or a fork has dropped the call's recording. Needs no lock. */
static inline bool call_is_live(const Call *call) {
    return call->recording == atomic_load_explicit(&current_recording, memory_order_relaxed);
}

/* A thread starts at the root, even if it was given a copy of another thread's cursor. */
static inline bool can_nest(const Call *parent, const Site *site, uint64_t thread) {
    return parent && !site->root && parent->thread == thread && call_is_live(parent);
}

/* A recursive or suspended call says nothing of why its clocks differ, so it gets no class. */
static inline bool is_unclassified(const Call *call, int64_t now) {
    return call->recursive || now - call->entered_ns > call->host_ns;
}

bool descends_from(const Call *call, const Call *ancestor);

/* Whether a new call of `node` would be inside a call of the same path. */
bool is_inside_itself(const Node *node, const Call *parent);

/* Start and stop the call's host clock. */
void call_run(Call *call, int64_t now);
void call_halt(Call *call, int64_t now);

static inline Call *skip_abandoned(Call *call) {
    while (call && call->abandoned)
        call = call->parent;
    return call;
}

static inline Call *cursor_innermost(const Cursor *cursor) {
    return skip_abandoned(cursor->call);
}

void cursor_move(Cursor *cursor, Call *call);

/* Point `cursor` at the call of `source`, or at none if `source` is NULL. */
EXPORTED void fht_cursor_assign(Cursor *cursor, const Cursor *source);

/* The innermost open call around the cursor that has these options, or NULL. Only compare it. */
EXPORTED const Call *fht_cursor_find(const Cursor *cursor, const CallOptions *options);

/* Note that the call's region misses some of its calls. */
EXPORTED void fht_call_mark_partial(const Call *call);
