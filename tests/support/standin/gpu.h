/* The state of the stand-in GPUs, which driver.c and controls.c share. */
#pragma once
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DEVICES = 2, QUEUE_DEPTH = 1020 };
enum { CALL_NS = 200, LATENCY_NS = 3000, EVENT_NS = 1000 };
enum { NOT_INITIALIZED = 3, INVALID_DEVICE = 101, INVALID_CONTEXT = 201, INVALID_HANDLE = 400 };
enum { NOT_READY = 600, DESTROYED = 709, CAPTURE_UNSUPPORTED = 900, CAPTURE_IMPLICIT = 906 };

typedef struct Context Context;

typedef struct {
    Context *context;
    int blocking, capturing;
    int64_t free_at, queue[QUEUE_DEPTH];
    uint64_t queued;
} Stream;

struct Context {
    int device;
    _Atomic int active; /* the stand-in CUPTI reads it without the lock */
    unsigned long long id;
    Stream legacy;
    int64_t blocking_free_at; /* when all its blocking streams are done */
};

typedef struct {
    Context *context;
    int64_t at;
} Event;

typedef struct {
    int initialised, real_time, captures, blocking_captures, one_queue, failure;
    pid_t pid;
    int64_t clock, events, waits, broken_captures, calls_after_fork, records, reads, record_ns;
    uint64_t pinned, pinned_bytes;
    char failing[64];
    Context contexts[DEVICES], own;
    int64_t copy_until, kernels_end_at;
} Gpu;

int64_t standin_now(void);
void cupti_reset(void);
void *standin_find(const char *name);

#pragma GCC visibility push(hidden)
extern Gpu gpu;
extern pthread_mutex_t lock;
extern _Thread_local Context *stack[16];
extern _Thread_local int depth, capture_mode, (*record_watcher)(void), watched_sum;

/* These need the lock. */
void wait_until(int64_t time);
Stream *stream_of(Stream *stream);
int64_t enqueue(Stream *stream, int64_t at, int64_t ns);
#pragma GCC visibility pop

static inline int64_t max(int64_t a, int64_t b) {
    return a > b ? a : b;
}
