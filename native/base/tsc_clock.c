/* A launch can read the clock eight times, and clock_gettime first waits for all earlier
 * instructions to finish. So each thread calls clock_gettime only now and then. In between, it
 * extrapolates with the processor's time-stamp counter, at the rate that it last measured. */
#include "base/tsc_clock.h"

#include "base/clock.h"
#include "base/export.h"

#ifdef __x86_64__
#include <stdbool.h>
#include <x86intrin.h>

/* About 0.4 ms. This limit bounds the error if the rate is wrong, or two cores' counters differ. */
#define TRUSTED_TICKS (1 << 20)
/* A reading that took longer was interrupted. */
#define READING_TICKS 1000
#define RATE_AFTER_NS (8 * MILLISECOND)

SELDOM static int64_t read_anew(TscClock *clock, uint64_t before) {
    int64_t ns = now_ns();
    uint64_t ticks = __rdtsc();
    if (ticks - before > READING_TICKS)
        return ns;
    clock->base.ticks = ticks;
    clock->base.ns = ns;
    if (ns - clock->rated.ns >= RATE_AFTER_NS) {
        double tick_ns = (ns - clock->rated.ns) / (double)(ticks - clock->rated.ticks);
        bool is_plausible = clock->rated.ns && tick_ns > 0.1 && tick_ns < 2;
        clock->tick_ns = is_plausible ? tick_ns : 0;
        clock->rated = clock->base;
    }
    return ns;
}

int64_t tsc_now_ns(TscClock *clock) {
    if (RARELY(virtual_clock))
        return virtual_clock();
    uint64_t ticks = __rdtsc(), since = ticks - clock->base.ticks;
    int64_t ns = since < TRUSTED_TICKS && clock->tick_ns
                     ? clock->base.ns + (int64_t)((int)since * clock->tick_ns)
                     : read_anew(clock, ticks);
    return clock->given_ns = later(ns, clock->given_ns);
}
#else
int64_t tsc_now_ns(TscClock *clock) {
    return now_ns();
}
#endif
