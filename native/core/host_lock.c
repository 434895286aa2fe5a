/* The lock is mostly held for tens of nanoseconds, twice in each call. Releasing a mutex takes an
 * atomic instruction, which first waits for all the statistics to be written; releasing a spin lock
 * does not. A waiter that has spun in vain sleeps, because the holder may be growing the store's
 * file or copying it, or may have lost its core. */
#include "core/host_lock.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"

enum { SPINS = 2000 };
#define SLEEP_NS (10 * MICROSECOND)

static atomic_bool is_held;

static void wait_until_free(void) {
    for (int64_t spins = 0; atomic_load_explicit(&is_held, memory_order_relaxed); spins++)
        if (spins >= SPINS)
            pause_for(SLEEP_NS);
}

void host_lock(void) {
    while (atomic_exchange_explicit(&is_held, true, memory_order_acquire))
        wait_until_free();
}

void host_unlock(void) {
    atomic_store_explicit(&is_held, false, memory_order_release);
}
