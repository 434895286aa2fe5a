/* An event record, let alone a real program, pushes our code out of the processor's nearest caches
 * and its memory of branches. So a call costs what its jumps cost, more than its instructions.
 * These keep the ordinary call, timed on a device and without options, on one straight path. */
#pragma once

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* For a function that the path starts in: all that it calls is inlined, but for the two below. */
#define HOT __attribute__((hot, flatten))

/* For a function off the path, and for one that is so seldom called that its speed is no matter. */
#define APART __attribute__((noinline))
#define RARE __attribute__((cold, noinline))
