/* A stand-in for the CUDA driver: two GPUs that do scripted work on a virtual or the real clock.
 *
 * It copies the behaviour that the recorder depends on, as measured on real hardware: streams run
 * in order, blocking streams and the default one wait for each other, a full queue or a pageable
 * copy blocks a record, and a query from a thread that is not in relaxed mode breaks a capture. */
#include "gpu.h"

Gpu gpu;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local Context *stack[16];
_Thread_local int depth, capture_mode, (*record_watcher)(void), watched_sum;

int64_t standin_now(void) {
    if (!gpu.real_time)
        return gpu.clock;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

void wait_until(int64_t time) {
    if (!gpu.real_time)
        gpu.clock = max(gpu.clock, time);
    pthread_mutex_unlock(&lock);
    while (standin_now() < time)
        usleep(50);
    pthread_mutex_lock(&lock);
}

Stream *stream_of(Stream *stream) {
    return (uintptr_t)stream > 2 ? stream : stack[depth] ? &stack[depth]->legacy : NULL;
}

int64_t enqueue(Stream *stream, int64_t at, int64_t ns) {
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
