/* Where each thread stands on the trail, and so whose work it launches.
 * Only the holder of the lock in control.c calls these. */
#pragma once
#include "cupti/call_activity.h"

/* The innermost calls that work belongs to. */
typedef struct {
    Scope *own;    /* that of the thread itself */
    Scope *lender; /* on one of autograd's threads, that of the thread which called backward() */
    bool outside;  /* it is known to belong to no call */
} Claim;

/* `place` is OUTSIDE or IN_UNSEEN_CALL: where threads are until they move. `lending` of them,
 * it is not known which, are in backward() already. */
void threads_reset(uint64_t place, int lending);

/* Follow a step of STEP_MOVE, STEP_LEND or STEP_RECALL. False if there are too many threads. */
bool threads_follow(const Step *step);

/* `stream` is that of the work, or 0. */
Claim threads_claim(uint32_t thread, uint64_t stream);
