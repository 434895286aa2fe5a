/* Thread numbers, and helpers for the recorder's own threads. */
#pragma once
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#include "base/clock.h"

/* The thread starts with all signals blocked, so that the program's signals go to its own
 * threads, and without the floating-point traps that Fortran programs often have. */
static inline bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
    fenv_t environment;
    feholdexcept(&environment);
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    fesetenv(&environment);
    return started;
}

/* The system still lists a thread for a moment after a join, and Python would warn of a fork. */
void join_thread(pthread_t thread, const uint32_t *thread_id);

/* Call `work` on a new thread that has an empty table of descriptors, and return its result. Work
 * on files then needs no free descriptor, cannot meet one that the program closes and reuses, and
 * gets EFBIG where the program would get SIGXFSZ. */
int run_apart(int (*work)(void *), void *argument);

/* Inside such work: false if the system gave it no table of its own. */
extern _Thread_local bool has_own_descriptors;

static inline struct timespec deadline_after(int64_t ns) {
    ns += read_clock(CLOCK_REALTIME);
    return (struct timespec){ns / SECOND, ns % SECOND};
}

/* The calling thread's number in the operating system, which is how CUPTI names threads. */
uint32_t os_thread_id(void);
void os_thread_id_after_fork(void);
