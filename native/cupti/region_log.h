/* The trail: which call each thread was in, and when. Recording threads add steps to a ring, one at
 * a time under the GIL, and the holder of the lock in control.c follows them later. Steps are
 * copied and name calls by number, so the two sides own nothing together. */
#pragma once
#include <stdatomic.h>

#include "store/region_stats.h"

/* Where a thread is, if not in a numbered call. */
enum { IN_UNSEEN_CALL = 0, OUTSIDE = 1 };

typedef enum {
    LOG_RESTART,  /* forget all calls. Threads are at `call` until they move; `other` are lending */
    LOG_OVERFLOW, /* the ring was full: forget all calls */
    LOG_OPEN,     /* `call` is entered, inside `other` */
    LOG_RESUME,   /* `call`, of a generator, goes on inside `other` */
    LOG_MOVE,     /* the thread goes from `other` to `call` */
    LOG_CLOSE,    /* `call` has ended */
    LOG_BACKWARD_BEGIN, /* the thread begins to wait for autograd's threads, */
    LOG_BACKWARD_END,   /* and ends. `other` if it began before the latest LOG_RESTART */
} LogKind;

typedef struct {
    int64_t at_ns;
    uint64_t call, other;
    uint32_t thread, kind;
    union {
        struct {          /* LOG_RESTART, for the process, and LOG_OPEN */
            Stats *stats; /* as in an Exit; NULL if nothing is to be filed */
            uint64_t generation, stream;
            uint32_t owner;
            bool
                awaits_store; /* the next region will open one, and the work until then is for it */
        };
        struct {             /* LOG_CLOSE */
            int64_t host_ns; /* negative if the call leaves no figures */
            double flops, bytes;
            bool first, unclassified;
        };
    };
} LogEntry;

/* Adds the thread and the time. */
void region_log_add(LogEntry entry);

/* Whether the ring was full, and has room again. Until a LOG_RESTART, no step is then added. */
bool region_log_may_resume(void);

/* False if there is no memory for the ring. */
bool region_log_prepare(void);

/* The next step, or NULL. It stays valid until region_log_advance(). */
const LogEntry *region_log_peek(void);
void region_log_advance(void);
