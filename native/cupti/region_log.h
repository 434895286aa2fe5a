/* The trail: which call each thread was in, and when. Recording threads add steps to a ring, one at
 * a time under the GIL, and the holder of the lock in control.c follows them later. Steps are
 * copied and name calls by number, so the two sides own nothing together. */
#pragma once
#include <stdatomic.h>

#include "store/region_stats.h"

/* Where a thread is, if not in a numbered call. */
enum { IN_UNSEEN_CALL = 0, OUTSIDE = 1 };

typedef enum {
    STEP_BEGIN,  /* forget all calls. Threads are at `call` until they move; `other` are lending */
    STEP_BREAK,  /* the ring was full: forget all calls */
    STEP_OPEN,   /* `call` is entered, inside `other` */
    STEP_ADOPT,  /* `call`, of a generator, goes on inside `other` */
    STEP_MOVE,   /* the thread goes from `other` to `call` */
    STEP_CLOSE,  /* `call` has ended */
    STEP_LEND,   /* the thread begins to wait for autograd's threads, */
    STEP_RECALL, /* and ends. `other` if it began before the latest STEP_BEGIN */
} StepKind;

typedef struct {
    int64_t at_ns;
    uint64_t call, other;
    uint32_t thread, kind;
    union {
        struct {              /* STEP_BEGIN, for the process, and STEP_OPEN */
            Figures *figures; /* as in an Exit; NULL if nothing is to be filed */
            uint64_t generation, stream;
            uint32_t owner;
            bool
                awaits_store; /* the next region will open one, and the work until then is for it */
        };
        struct {             /* STEP_CLOSE */
            int64_t host_ns; /* negative if the call leaves no figures */
            double flops, bytes;
            bool first, mute;
        };
    };
} Step;

/* Adds the thread and the time. */
void trail_add(Step step);

/* Whether the ring was full, and has room again. Until a STEP_BEGIN, no step is then added. */
bool trail_may_resume(void);

/* False if there is no memory for the ring. */
bool trail_prepare(void);

/* The next step, or NULL. It stays valid until trail_advance(). */
const Step *trail_peek(void);
void trail_advance(void);
