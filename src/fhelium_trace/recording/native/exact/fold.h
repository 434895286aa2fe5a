/* Follows the trail and CUPTI's items together, in order of time, and gives each item to the calls
 * that it belongs to. Only the holder of the lock in control.c calls these. */
#pragma once
#include "inbox.h"

void fold(Delivery delivery);

/* The time in which the GPU has had work, from anyone, since CUPTI was first started. */
int64_t fold_busy_ns(void);

/* Drop all calls and the rest of the trail. */
void fold_forget(void);
