/* The background thread. It runs the marker and turns finished event pairs into figures, and it
 * never needs the GIL. */
#pragma once
#include "cuda/device.h"

extern atomic_bool resolver_samples; /* whether the marker runs */

/* Tell the thread that there is work, starting it if need be. Call it with the GIL. */
void resolver_wake(void);

/* One turn of the thread. Returns the time to the next. */
int64_t resolver_turn(void);

/* Resolve what has finished, on the caller's thread; return false if the thread is in the way for
 * longer than `patience_ns`. */
bool resolver_help(int64_t patience_ns);

/* For each timed entry, with the GIL and the device's context current. In a tight loop, it reads
 * the lane's finished calls on the caller's thread. It leaves them if a turn is under way. */
void resolver_catch_up(Device *device, Lane *lane);

/* How many calls have ever joined the queues of finished calls, and how many have been filed.
 * Call it with the GIL. */
void resolver_progress(uint64_t *appended, uint64_t *resolved);

/* End the thread. The next resolver_wake() starts another. */
void resolver_stop(void);
void resolver_reset(void); /* the same, and its random pauses start over */
void resolver_after_fork_in_child(void);
