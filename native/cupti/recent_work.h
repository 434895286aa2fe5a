/* What the GPU was given lately, and by whom: it tells whose work a host call waited for.
 * Only the holder of the lock in control.c calls these. */
#pragma once
#include "cupti/activity_buffers.h"
#include "cupti/thread_states.h"

void recent_work_add(const Item *work, Owners owners);

/* When the stream is done with all that it was given so far; 0 if that is long past. */
int64_t recent_work_stream_free_at(uint64_t stream);

/* Charge `activity` with the part of a wait that went on other calls' work. */
void recent_work_charge_wait(CallActivity *activity, int64_t start_ns, int64_t end_ns);

void recent_work_reset(void);
