/* One clock of one region over time: a few windows, each with a coarse histogram.
 * data/timeline.py says how windows are laid out and merged. */
#pragma once
#include "store/store.h"

typedef struct Timeline Timeline;

/* NULL when memory runs out. `store` is borrowed. */
Timeline *timeline_new(Store *store, uint32_t owner, int series);

/* `at_ns` counts from 1970, and need not be the latest so far. */
void timeline_add(Timeline *timeline, int64_t at_ns, int64_t value_ns);
