/* Follows the trail and CUPTI's items together, in order of time, and gives each item to the calls
 * that it belongs to. Only the holder of the lock in control.c calls these. */
#pragma once
#include "cupti/activity_buffers.h"

void attribute_batch(Batch batch);

/* Of anyone's work, since CUPTI was first started. */
typedef struct {
    double kernel_ns, other_ns, dropped;
} Totals;

Totals attribution_totals(void);

/* Drop all calls and the rest of the trail. */
void attribution_forget(void);
