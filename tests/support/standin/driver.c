/* A stand-in for the CUDA driver: two GPUs that do scripted work on a virtual or the real clock.
 *
 * It copies the behaviour that the recorder depends on, as measured on real hardware: streams run
 * in order, blocking streams and the default one wait for each other, a full queue or a pageable
 * copy blocks a record, and a query from a thread that is not in relaxed mode breaks a capture. */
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

static struct {
    int initialised, real_time, captures, blocking_captures, one_queue, failure;
    pid_t pid;
    int64_t clock, events, waits, broken_captures, calls_after_fork, records, reads, record_ns;
    uint64_t pinned, pinned_bytes;
    char failing[64];
    Context contexts[DEVICES], own;
    int64_t copy_until, kernels_end_at;
} gpu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local Context *stack[16];
static _Thread_local int depth, capture_mode, (*record_watcher)(void), watched_sum;

static int64_t max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

int64_t standin_now(void) {
    if (!gpu.real_time)
        return gpu.clock;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void wait_until(int64_t time) {
    if (!gpu.real_time)
        gpu.clock = max(gpu.clock, time);
    pthread_mutex_unlock(&lock);
    while (standin_now() < time)
        usleep(50);
    pthread_mutex_lock(&lock);
}

static Stream *stream_of(Stream *stream) {
    return (uintptr_t)stream > 2 ? stream : stack[depth] ? &stack[depth]->legacy : NULL;
}

static int64_t enqueue(Stream *stream, int64_t at, int64_t ns) {
    Context *context = stream->context;
    int64_t start = max(at + LATENCY_NS, stream->free_at);
    if (stream->blocking || gpu.one_queue)
        start = max(start, context->legacy.free_at);
    if (stream == &context->legacy)
        start = max(start, context->blocking_free_at);
    if (stream->blocking)
        context->blocking_free_at = max(context->blocking_free_at, start + ns);
    return stream->queue[stream->queued++ % QUEUE_DEPTH] = stream->free_at = start + ns;
}

static int begin(const char *name) {
    if (gpu.initialised && getpid() != gpu.pid) {
        gpu.calls_after_fork++;
        return NOT_INITIALIZED;
    }
    pthread_mutex_lock(&lock);
    gpu.clock += CALL_NS;
    int result = !gpu.initialised ? NOT_INITIALIZED : !strcmp(name, gpu.failing) ? gpu.failure : 0;
    if (result)
        pthread_mutex_unlock(&lock);
    return result;
}

static int end(int result) {
    pthread_mutex_unlock(&lock);
    return result;
}

#define BEGIN()                                                                                    \
    int refused = begin(__func__);                                                                 \
    if (refused)                                                                                   \
    return refused

static int breaks_capture(int even_if_relaxed) {
    int broken = gpu.captures && (even_if_relaxed || capture_mode != 2);
    gpu.broken_captures += broken;
    return broken;
}

/* The driver's own interface. */

int cuInit(unsigned flags) {
    if (gpu.pid != getpid()) { /* once: begin() reads these without the lock */
        gpu.pid = getpid();
        gpu.initialised = 1;
    }
    return 0;
}

void cupti_reset(void);
void *standin_find(const char *name);
int standin_is_scripted(void), standin_play(void);

int cuDriverGetVersion(int *version) {
    *version = 12040;
    return 0;
}

int cuGetErrorName(int code, const char **name) {
    *name = code == 700 ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
    return !*name;
}

int cuDeviceGetCount(int *count) {
    BEGIN();
    *count = DEVICES;
    return end(0);
}

int cuDeviceGet(int *handle, int index) {
    *handle = index;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device) {
    strncpy(name, "Stand-in GPU", size);
    return 0;
}

int cuDeviceGetUuid_v2(char *uuid, int device) {
    memset(uuid, 0xa0 + device, 16);
    return 0;
}

/* The card's, which differs for a MIG instance. */
int cuDeviceGetUuid(char *uuid, int device) {
    cuDeviceGetUuid_v2(uuid, device);
    uuid[0] ^= getenv("STANDIN_MIG") != NULL;
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    *bytes = 16ULL << 30;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = 1000 * device + attribute;
    return 0;
}

int cuDeviceCanAccessPeer(int *can, int device, int peer) {
    *can = device < peer;
    return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    BEGIN();
    if (device >= DEVICES)
        return end(INVALID_DEVICE);
    *active = gpu.contexts[device].active;
    return end(0);
}

int cuDevicePrimaryCtxRetain(Context **context, int device) {
    BEGIN();
    *context = &gpu.contexts[device];
    (*context)->active = 1;
    return end(0);
}

int cuCtxGetCurrent(Context **context) {
    BEGIN();
    *context = stack[depth];
    return end(0);
}

int cuCtxGetDevice(int *device) {
    BEGIN();
    if (stack[depth])
        *device = stack[depth]->device;
    return end(stack[depth] ? 0 : INVALID_CONTEXT);
}

int cuCtxGetId(Context *context, unsigned long long *id) {
    BEGIN();
    if (!context && !(context = stack[depth]))
        return end(INVALID_CONTEXT);
    *id = context->id * DEVICES + context->device;
    return end(context->active ? 0 : DESTROYED);
}

int cuCtxPushCurrent_v2(Context *context) {
    BEGIN();
    stack[++depth] = context;
    return end(0);
}

int cuCtxPopCurrent_v2(Context **context) {
    BEGIN();
    *context = stack[depth--];
    return end(0);
}

int cuCtxSynchronize(void) {
    if (standin_is_scripted())
        return standin_play();
    BEGIN();
    if (breaks_capture(1))
        return end(CAPTURE_UNSUPPORTED);
    gpu.waits++;
    wait_until(max(stack[depth]->legacy.free_at, stack[depth]->blocking_free_at));
    return end(0);
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    BEGIN();
    int former = capture_mode;
    capture_mode = *mode;
    *mode = former;
    return end(0);
}

int cuStreamCreate(Stream **stream, unsigned flags) {
    BEGIN();
    if (!stack[depth])
        return end(INVALID_CONTEXT);
    *stream = calloc(1, sizeof **stream);
    (*stream)->context = stack[depth];
    (*stream)->blocking = !flags;
    return end(0);
}

int cuStreamGetCtx(Stream *stream, Context **context) {
    BEGIN();
    *context = stream_of(stream)->context;
    return end(0);
}

int cuStreamIsCapturing(Stream *handle, int *capturing) {
    BEGIN();
    Stream *stream = stream_of(handle);
    if (!stream)
        return end(INVALID_CONTEXT);
    if (stream != handle && gpu.blocking_captures)
        return end(CAPTURE_IMPLICIT);
    *capturing = stream->capturing;
    return end(0);
}

/* The tests' addresses say what they are: 0 pageable, 1 pinned or 2 on the device, from bit 40 on.
 */
int cuPointerGetAttributes(unsigned count, int *attributes, unsigned **values, uint64_t address) {
    BEGIN();
    /* Made-up addresses have their type in bits 40 and 41. Real ones are pageable, or pinned. */
    int is_pinned = address - gpu.pinned < gpu.pinned_bytes;
    *values[0] = is_pinned                                           ? 1
                 : address >> 40 <= 2 && address % 0x10000 == 0x1000 ? address >> 40
                                                                     : 0;
    return end(0);
}

int cuEventCreate(Event **event, unsigned flags) {
    BEGIN();
    if (!stack[depth])
        return end(INVALID_CONTEXT);
    *event = calloc(1, sizeof **event);
    (*event)->context = stack[depth];
    gpu.events++;
    return end(0);
}

int cuEventRecord(Event *event, Stream *handle) {
    BEGIN();
    Stream *stream = stream_of(handle);
    if (!stream || stream->context != event->context)
        return end(INVALID_HANDLE);
    if (stream->capturing || (stream != handle && gpu.blocking_captures)) {
        gpu.broken_captures++;
        return end(CAPTURE_UNSUPPORTED);
    }
    if (stream->blocking || stream != handle)
        wait_until(gpu.copy_until);
    if (stream->queue[stream->queued % QUEUE_DEPTH] > standin_now()) {
        gpu.waits++;
        wait_until(stream->queue[stream->queued % QUEUE_DEPTH]);
    }
    gpu.records++;
    gpu.clock += gpu.record_ns;
    event->at = enqueue(stream, standin_now(), EVENT_NS);
    watched_sum += record_watcher ? record_watcher() : 0;
    return end(0);
}

int cuEventQuery(Event *event) {
    if (standin_is_scripted())
        return standin_play();
    BEGIN();
    return end(breaks_capture(0) ? CAPTURE_UNSUPPORTED : event->at > standin_now() ? NOT_READY : 0);
}

int cuEventElapsedTime(float *ms, Event *start, Event *stop) {
    BEGIN();
    gpu.reads++;
    if (breaks_capture(0))
        return end(CAPTURE_UNSUPPORTED);
    if (start->context != stop->context || !start->at || !stop->at)
        return end(INVALID_HANDLE);
    if (max(start->at, stop->at) > standin_now())
        return end(NOT_READY);
    *ms = (stop->at - start->at) / 1e6;
    return end(0);
}

#ifndef BEFORE_CUDA_12_8
int cuEventElapsedTime_v2(float *ms, Event *start, Event *stop) {
    return cuEventElapsedTime(ms, start, stop);
}
#endif

/* The tests' controls. */

void standin_reset(int real_time) {
    cupti_reset();
    memset(&gpu, 0, sizeof gpu);
    gpu.real_time = real_time;
    gpu.clock = 400 * 86400 * 1000000000LL; /* an uptime that no float or double holds exactly */
    gpu.own.legacy.context = &gpu.own;
    for (int device = 0; device < DEVICES; device++) {
        gpu.contexts[device].device = device;
        gpu.contexts[device].legacy.context = &gpu.contexts[device];
    }
    stack[depth = capture_mode = 0] = NULL;
}

/* What the runtime does at a thread's first call. Device -1 is a context of the program's own. */
void standin_use(int device) {
    ((int (*)(unsigned))standin_find("cuInit"))(0);
    pthread_mutex_lock(&lock);
    stack[depth] = device < 0 ? &gpu.own : &gpu.contexts[device];
    stack[depth]->active = 1;
    pthread_mutex_unlock(&lock);
}

/* As under a tool that keeps the driver's own addresses. */
void standin_start_unheard(void) {
    gpu.pid = getpid();
    gpu.initialised = 1;
    (stack[depth] = &gpu.contexts[0])->active = 1;
}

void standin_reset_device(int device) {
    gpu.contexts[device].id++;
}

/* Ask `watcher` in each of this thread's records. Returns the sum of the previous one's answers. */
int standin_watch_records(int (*watcher)(void)) {
    int sum = watched_sum;
    record_watcher = watcher;
    watched_sum = 0;
    return sum;
}

void standin_pin(uint64_t address, uint64_t bytes) {
    gpu.pinned = address;
    gpu.pinned_bytes = bytes;
}

void standin_set_clock(int64_t time) {
    gpu.clock = max(gpu.clock, time);
}

void standin_launch(Stream *stream, int64_t ns) {
    pthread_mutex_lock(&lock);
    if (!stream_of(stream)->capturing)
        gpu.kernels_end_at = max(gpu.kernels_end_at, enqueue(stream_of(stream), standin_now(), ns));
    pthread_mutex_unlock(&lock);
}

/* Hold the default stream, as a pageable copy does. */
void standin_hold_stream(int64_t until) {
    pthread_mutex_lock(&lock);
    gpu.copy_until = until;
    pthread_mutex_unlock(&lock);
}

/* A virtual thread is on the CPU, but for the time that it has spent in standin_sleep(). */
static _Thread_local int64_t slept_ns;

void standin_sleep(int64_t ns) {
    slept_ns += ns;
}

int64_t standin_cpu_now(void) {
    return standin_now() - slept_ns;
}

/* As CUPTI's first subscription does. */
void standin_await_all_work(void) {
    pthread_mutex_lock(&lock);
    gpu.waits += gpu.kernels_end_at > standin_now();
    wait_until(gpu.kernels_end_at);
    pthread_mutex_unlock(&lock);
}

int64_t standin_free_at(Stream *handle) {
    pthread_mutex_lock(&lock);
    Stream *stream = stream_of(handle);
    int64_t time = max(stream->free_at, stream == handle ? 0 : stream->context->blocking_free_at);
    pthread_mutex_unlock(&lock);
    return time;
}

void standin_capture(Stream *stream, int on) {
    pthread_mutex_lock(&lock);
    stream->capturing = on;
    gpu.captures += on ? 1 : -1;
    gpu.blocking_captures += stream->blocking ? (on ? 1 : -1) : 0;
    pthread_mutex_unlock(&lock);
}

void standin_fail(const char *function, int code) {
    pthread_mutex_lock(&lock);
    strncpy(gpu.failing, function, sizeof gpu.failing - 1);
    gpu.failure = code;
    pthread_mutex_unlock(&lock);
}

/* As with CUDA_DEVICE_MAX_CONNECTIONS=1: every stream waits behind the default one. */
void standin_one_queue(void) {
    gpu.one_queue = 1;
}

void standin_slow_records(int ns) {
    gpu.record_ns = ns;
}

int64_t standin_count(const char *what) {
    return !strcmp(what, "events")             ? gpu.events
           : !strcmp(what, "records")          ? gpu.records
           : !strcmp(what, "reads")            ? gpu.reads
           : !strcmp(what, "waits")            ? gpu.waits
           : !strcmp(what, "broken_captures")  ? gpu.broken_captures
           : !strcmp(what, "calls_after_fork") ? gpu.calls_after_fork
           : !strcmp(what, "initialised")      ? gpu.initialised
           : !strcmp(what, "contexts")         ? gpu.contexts[0].active + 2 * gpu.contexts[1].active
           : !strcmp(what, "device")           ? (stack[depth] ? stack[depth]->device : 0)
                                               : -1;
}
