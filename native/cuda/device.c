#include "cuda/device.h"

#include <stdlib.h>

#include "base/locks.h"

/* A stream holds about 1,020 unfinished launches and event records; the next one blocks until the
 * GPU catches up. Open and pending calls together take at most half of that. */
#define UNFINISHED_CALLS 256
/* A tight loop can queue events faster than the GPU processes them, at 3 µs a pair, and would reach
 * UNFINISHED_CALLS with no work queued at all. So from THROTTLE_FROM_CALLS on, a call spins for up
 * to one pair's time, until the queue is down to THROTTLE_TO_CALLS. Even a loop that the GPU keeps
 * up with runs some 70 calls ahead of the GPU. */
#define THROTTLE_FROM_CALLS 192
#define THROTTLE_TO_CALLS 160
#define THROTTLE_NS (4 * MICROSECOND)

Device *_Atomic devices;
static Device *_Atomic by_ordinal[MAX_DEVICES];
static atomic_int latest_ordinal;

FORK_SAFE_LOCK(pthread_mutex_t, mutex);

void gpu_lock(void) {
    pthread_mutex_lock(&mutex);
}

void gpu_unlock(void) {
    pthread_mutex_unlock(&mutex);
}

static void add_device(int ordinal) {
    Device *device = calloc(1, sizeof *device);
    if (!device || !driver_ok(cuda.primary_retain(&device->context, ordinal)) ||
        (cuda.context_id && !driver_ok(cuda.context_id(device->context, &device->context_id)))) {
        free(device);
        return;
    }
    device->ordinal = ordinal;
    device->next = devices;
    by_ordinal[ordinal] = devices = device;
}

Device *device_open(int ordinal) {
    if (ordinal >= MAX_DEVICES)
        return NULL;
    unsigned flags;
    int active;
    if (!by_ordinal[ordinal] && cuda.primary_state(ordinal, &flags, &active) == CUDA_SUCCESS &&
        active) {
        gpu_lock();
        if (!by_ordinal[ordinal])
            add_device(ordinal);
        gpu_unlock();
    }
    return by_ordinal[ordinal];
}

Device *device_latest(void) {
    return by_ordinal[atomic_load_explicit(&latest_ordinal, memory_order_relaxed)];
}

/* Only primary contexts are timed: the program could destroy any other context while the read-back
 * thread is using it. */
Device *device_of_context(CUcontext context, atomic_bool *is_own) {
    Device *device = device_latest();
    if (device && device->context == context)
        return device;
    int ordinal = context_ordinal(context);
    if (ordinal < 0)
        return NULL;
    device = device_open(ordinal);
    if (device && device->context == context) {
        latest_ordinal = ordinal;
        return device;
    }
    if (!driver_failure())
        *is_own = true;
    return NULL;
}

bool device_is_intact(const Device *device) {
    unsigned long long id;
    if (driver_failure())
        return false;
    if (!cuda.context_id)
        return true;
    return driver_ok(cuda.context_id(device->context, &id)) &&
           (id == device->context_id || driver_ok(CUDA_CONTEXT_IS_DESTROYED));
}

bool device_is_current(const Device *device) {
    unsigned long long id;
    return cuda.context_id && !driver_failure() && cuda.context_id(NULL, &id) == CUDA_SUCCESS &&
           id == device->context_id;
}

/* An event on the default stream would wait for all blocking streams, and hold up their later work.
 * One on a blocking stream of our own waits only for the default stream. If two threads make that
 * stream at once, one of the two stays unused. */
int device_record(Device *device, CUevent event, CUstream stream) {
    if (!stream && !(stream = device->beside_default)) {
        CUstream made;
        int result = cuda.stream_create(&made, STREAM_BLOCKING);
        if (result != CUDA_SUCCESS)
            return result;
        if (atomic_compare_exchange_strong(&device->beside_default, &stream, made))
            stream = made;
    }
    return cuda.event_record(event, stream);
}

StreamQueue *device_queue(Device *device, CUstream stream) {
    StreamQueue *unused = NULL, *last = NULL;
    int count = 0;
    for (StreamQueue *queue = &device->default_queue; queue; queue = queue->next, count++) {
        if (queue->stream == stream)
            return queue;
        if (queue->stream && !unused && !queue->open && !queue_is_pending(queue))
            unused = queue;
        last = queue;
    }
    if (!unused && count < MAX_QUEUES)
        last->next = unused = calloc(1, sizeof *unused);
    if (unused) {
        unused->stream = stream;
        unused->launches_done = unused->latest_heard = 0;
    }
    return unused;
}

static EventPair *create_pair(Device *device) {
    EventPair *pair = &device->pairs[device->created];
    if (device->created == POOL_PAIRS ||
        !driver_ok(cuda.event_create(&pair->own_start, EVENT_TIMING)) ||
        !driver_ok(cuda.event_create(&pair->own_end, EVENT_TIMING)))
        return NULL;
    device->created++;
    return pair;
}

EventPair *device_take_pair(Device *device) {
    EventPair *pair = device->free ?: atomic_exchange(&device->returned, NULL) ?: create_pair(device);
    if (pair) {
        device->free = pair->next_free;
        atomic_store_explicit(&pair->users, 1, memory_order_relaxed);
    }
    return pair;
}

void device_release_pair(Device *device, EventPair *pair) {
    if (!pair || --pair->users)
        return;
    pair->next_free = atomic_load(&device->returned);
    while (!atomic_compare_exchange_weak(&device->returned, &pair->next_free, pair))
        ;
}

void device_release_call(Device *device, EventPair *pair) {
    atomic_store_explicit(&pair->serial, 0, memory_order_release);
    device_release_pair(device, pair->start.lender);
    device_release_pair(device, pair->end.lender);
    device_release_pair(device, pair);
}

/* Whether the GPU is past the call `back` places before the tail, given `patience_ns` to get there.
 * The call's event pair cannot be recorded again meanwhile: taking a pair from the pool needs
 * gpu_lock, which the caller holds. */
static bool has_finished(StreamQueue *queue, uint64_t tail, uint64_t back, int64_t patience_ns) {
    Mark last = pair_last_mark(queue->pairs[(tail - back) % POOL_PAIRS]);
    int result = driver_poll(last.event, patience_ns);
    if (result == CUDA_NOT_READY || !driver_ok(result))
        return false;
    if (tail - back >= queue->finished) {
        queue->finished = tail - back + 1;
        atomic_store_explicit(&queue->launches_done, last.launches, memory_order_relaxed);
    }
    return true;
}

/* It asks about a call that is old enough to have finished, and recent enough to settle the matter
 * for a while. */
bool queue_may_be_full(StreamQueue *queue, uint32_t launches) {
    uint64_t tail = queue->tail, back = 0;
    for (uint64_t unread = tail - later(queue->head, queue->finished); back < unread; back++) {
        uint32_t age =
            launches - pair_last_mark(queue->pairs[(tail - back - 1) % POOL_PAIRS]).launches;
        if (age > (back ? SAFE_BACKLOG / 2 : SAFE_BACKLOG))
            break;
    }
    if (back)
        has_finished(queue, tail, back, 0);
    return launches - queue->launches_done > SAFE_BACKLOG;
}

/* A long queue may only mean that the read-back thread is asleep, so ask the GPU. */
bool queue_has_room(StreamQueue *queue) {
    uint64_t tail = atomic_load_explicit(&queue->tail, memory_order_relaxed);
    if (tail - queue->finished + queue->open_timed < THROTTLE_FROM_CALLS)
        return true;
    if (queue->open_timed >= UNFINISHED_CALLS)
        return false;
    uint64_t head = queue->head;
    if (head > queue->finished)
        queue->finished = head;
    uint64_t unfinished = tail - queue->finished, allowed = UNFINISHED_CALLS - queue->open_timed;
    if (unfinished < THROTTLE_FROM_CALLS && unfinished < allowed)
        return true;
    bool room = unfinished < allowed || has_finished(queue, tail, allowed, 0);
    if (room && unfinished >= THROTTLE_FROM_CALLS)
        has_finished(queue, tail, THROTTLE_TO_CALLS, THROTTLE_NS);
    return room;
}

void queue_append(StreamQueue *queue, EventPair *pair) {
    uint64_t tail = atomic_load_explicit(&queue->tail, memory_order_relaxed);
    queue->pairs[tail % POOL_PAIRS] = pair;
    atomic_store_explicit(&queue->tail, tail + 1, memory_order_release);
}

bool devices_forget(void) {
    for (Device *device = devices; device; device = device->next)
        by_ordinal[device->ordinal] = NULL;
    return atomic_exchange(&devices, NULL);
}
