/* Takes in the spans, and chooses the stretches that are kept as clips: a typical call of each
 * region and its slowest ones, and the same for whatever the main thread keeps coming back to. The
 * steps themselves are found in those clips as the run is read. */
#pragma once
#include "store/region_stats.h"

/* Forget all spans and choices. Clips go to the store of `process`, which may be NULL. */
void steps_begin(Stats *process, uint64_t generation);

/* Choose as if the run began now, as it does with each cell of a notebook. */
void steps_choose_anew(void);

/* Samples, CUDA calls and GPU work. Any thread may add them. */
void steps_add(const SpanRecord *spans, int count);

/* A call that has ended, and has run for `ns`. Needs the host lock. */
void steps_add_call(Stats *region, SpanRecord call, int64_t ns);

/* For a call that took longer on the GPU than on the host. Needs device_stats_lock. */
void steps_note_device_time(Stats *region, uint32_t thread, int64_t entered_ns, int64_t exited_ns,
                            int64_t device_ns);
