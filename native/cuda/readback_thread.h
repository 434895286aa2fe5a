/* The background thread. It runs the marker and turns finished event pairs into figures, and it
 * never needs the GIL. */
#pragma once
#include "cuda/device.h"

extern atomic_bool sampler_enabled; /* whether the marker runs */

/* Tell the thread that there is work, starting it if need be. Call it with the GIL. */
void readback_thread_wake(void);

/* One turn of the thread. Returns the time to the next. */
int64_t readback_thread_poll(void);

/* Resolve what has finished, on the caller's thread; return false if the thread is in the way for
 * longer than `patience_ns`. */
bool readback_thread_help(int64_t patience_ns);

/* For each timed entry, with the GIL and the device's context current. In a tight loop, it reads
 * the lane's finished calls on the caller's thread. It leaves them if a turn is under way. */
void readback_thread_catch_up(Device *device, StreamQueue *queue);

/* How many calls have ever joined the queues of finished calls, and how many have been filed.
 * Call it with the GIL. */
void readback_thread_progress(uint64_t *appended, uint64_t *stored);

/* End the thread. The next readback_thread_wake() starts another. */
void readback_thread_stop(void);
void readback_thread_reset(void); /* the same, and its random pauses start over */
void readback_thread_after_fork(void);
