/* Recognises a thread that waits for the GPU by asking again and again whether it has finished. */
#pragma once
#include "attribution/items.h"

/* Each thread has one, which starts zeroed. */
typedef struct {
    struct {
        const void *subject;
        int unanswered;
    } run, slow_loop;
    int64_t first_ns, latest_ns; /* of the run */
} Polling;

/* Call it as cuEventQuery or cuStreamQuery returns. If that ends a wait, returns when the wait
 * began, and otherwise 0. */
int64_t polling_note(Polling *own, const void *subject, int result);

/* Call it as the thread enters any other function, so it is not waiting.
 *
 * CuPy and torch upload by filling a pinned buffer on the CPU, and copying from that. Their pools
 * of such buffers first ask whether earlier uploads have finished. So if this is an asynchronous
 * copy that directly follows a question, the time since then may have gone on filling its buffer.
 * Returns when that time began, and otherwise 0. */
int64_t polling_interrupt(Polling *own, Role role, int64_t now);
