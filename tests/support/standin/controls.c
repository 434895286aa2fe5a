/* What the tests do to the stand-in GPUs, and ask of them. */
#include "gpu.h"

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
