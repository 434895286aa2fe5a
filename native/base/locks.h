/* The core's locks. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "base/clock.h"
#include "base/export.h"

/* Defines a pthread_mutex_t or a SpinLock that is free in a forked child, where its holder may not
 * exist. That comes before the core's other fork handlers. */
#define FORK_SAFE_LOCK(Type, name)                                                                 \
    static Type name;                                                                              \
    static void name##_after_fork(void) {                                                          \
        memset(&name, 0, sizeof name);                                                             \
    }                                                                                              \
    __attribute__((constructor(101))) static void name##_watch_forks(void) {                       \
        pthread_atfork(NULL, NULL, name##_after_fork);                                             \
    }                                                                                              \
    static Type name

/* A lock that is mostly held for tens of nanoseconds. Releasing a mutex takes an atomic
 * instruction, which first waits for all the statistics to be written; releasing a spin lock does
 * not. A waiter that has spun in vain sleeps, because the holder may be growing the store's file or
 * copying it, or may have lost its core. */
typedef atomic_bool SpinLock;

static inline void spin_lock(SpinLock *is_held) {
    enum { SPINS = 2000 };
    while (RARELY(atomic_exchange_explicit(is_held, true, memory_order_acquire)))
        for (int64_t spins = 0; atomic_load_explicit(is_held, memory_order_relaxed); spins++)
            if (spins >= SPINS)
                pause_for(10 * MICROSECOND);
}

static inline void spin_unlock(SpinLock *is_held) {
    atomic_store_explicit(is_held, false, memory_order_release);
}
