/* A quicker way to read the host clock, for CUPTI's timestamps and the listener. */
#pragma once
#include <stdint.h>

/* Each thread needs one of its own, which starts zeroed. */
typedef struct {
    struct {
        uint64_t ticks;
        int64_t ns;
    } base, rated;  /* the latest reading, and the one at which the rate was worked out */
    double tick_ns; /* 0 while it is not known */
    int64_t given_ns;
} TscClock;

/* Within about 0.1 µs of now_ns(), and never less than the clock's previous answer. */
int64_t tsc_now_ns(TscClock *clock);
