/* The background thread. It runs the marker and turns finished event pairs into figures, and it
 * never needs the GIL. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

extern atomic_bool resolver_samples; /* whether the marker runs */

/* Tell the thread that there is work, starting it if need be. Call it with the GIL. */
void resolver_wake(void);

/* One turn of the thread. Returns the time to the next. */
int64_t resolver_turn(void);

/* Resolve what has finished, on the caller's thread; return false if the thread is in the way for
 * longer than `patience_ns`. */
bool resolver_help(int64_t patience_ns);

/* How many calls have ever joined the queues of finished calls, and how many have left. */
void resolver_progress(uint64_t *appended, uint64_t *resolved);

/* End the thread. The next resolver_wake() starts another. */
void resolver_stop(void);
void resolver_after_fork_in_child(void);
