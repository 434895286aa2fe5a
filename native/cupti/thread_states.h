/* Where each thread stands on the trail, and so whose work it launches.
 * Only the holder of the lock in control.c calls these. */
#pragma once
#include "cupti/call_activity.h"

/* The innermost calls that work belongs to. */
typedef struct {
    CallActivity *own;             /* that of the thread itself */
    CallActivity *backward_caller; /* on one of autograd's threads, that of the thread which called
                                      backward() */
    bool outside;                  /* it is known to belong to no call */
} Owners;

/* `place` is OUTSIDE or IN_UNSEEN_CALL: where threads are until they move. `in_backward` of them,
 * it is not known which, are in backward() already. */
void threads_reset(uint64_t place, int in_backward);

/* Follow a step of LOG_MOVE, LOG_BACKWARD_BEGIN or LOG_BACKWARD_END. False if there are too many
 * threads. */
bool threads_follow(const LogEntry *entry);

/* `stream` is that of the work, or 0. */
Owners threads_owners(uint32_t thread, uint64_t stream);
