/* The host clock that all of the recorder reads, and a random number generator for sampling. */
#pragma once
#include <stdint.h>
#include <time.h>

#define MICROSECOND 1000LL
#define MILLISECOND 1000000LL
#define SECOND 1000000000LL

/* A simulated clock, set by tests. No read-back thread is then started: the tests run each poll
 * themselves. */
extern int64_t (*virtual_clock)(void), (*virtual_cpu_clock)(void);

static inline int64_t read_clock(clockid_t clock) {
    struct timespec time = {0}; /* for the clock of a thread that has ended */
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline int64_t now_ns(void) {
    return virtual_clock ? virtual_clock() : read_clock(CLOCK_MONOTONIC);
}

/* The CPU time of the calling thread. Reading it takes a system call. */
static inline int64_t thread_cpu_ns(void) {
    return virtual_cpu_clock ? virtual_cpu_clock() : read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static inline void pause_for(int64_t ns) {
    nanosleep(&(struct timespec){ns / SECOND, ns % SECOND}, NULL);
}

static inline int64_t earlier(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t later(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* Xorshift, for sampling that cannot lock onto a pattern. The state must not be zero. */
static inline uint64_t next_random(uint64_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    return *state;
}
