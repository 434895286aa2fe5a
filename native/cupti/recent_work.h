/* What the GPU was given lately, and by whom: it tells whose work a host call waited for.
 * Only the holder of the lock in control.c calls these. */
#pragma once
#include "cupti/activity_buffers.h"
#include "cupti/thread_states.h"

void queues_add(const Item *work, Claim claim);

/* When the stream is done with all that it was given so far; 0 if that is long past. */
int64_t queues_free_at(uint64_t stream);

/* Charge `scope` with the part of a wait that went on other calls' work. */
void queues_charge_wait(Scope *scope, int64_t start_ns, int64_t end_ns);

void queues_reset(void);
