/* What the recorder keeps for each GPU: a bounded pool of event pairs, and a queue of finished
 * calls for each stream.
 *
 * Recording threads, one at a time under the GIL, take slots and append them to lanes. The holder
 * of the resolver's lock reads them and hands them back. The two sides share only atomics. A
 * recording thread may try that lock, to do the reading itself, but never waits for it. Devices are
 * never freed, nor events destroyed. */
#pragma once
#include <stdatomic.h>
#include <time.h>

#include "cuda/clock_sync.h"
#include "cuda/busy_sampler.h"

enum { MAX_DEVICES = 64, MAX_QUEUES = 64, POOL_PAIRS = 4096, MOST_DEFERRED = 1024 };

typedef struct EventPair {
    CUevent start, end;
    struct EventPair *next_free;
    _Atomic uint64_t serial;        /* unique while `start` belongs to a call, else 0 */
    _Atomic clockid_t thread_clock; /* the processor time of the thread that made that call */
    EndedCall ended; /* without `stats` if the call was dropped after its start was recorded */
    /* The resolver's own: where the call with ticket `placed` started. */
    uint64_t placed;
    int64_t started_ns;
    BusyTotals started_totals;
    bool has_totals;
} EventPair;

/* A call that has given up its slot, but has yet to be filed. */
typedef struct {
    EndedCall ended;
    int64_t started_ns, device_ns;
} DeferredCall;

typedef struct {
    /* Written by the recording side. */
    CUstream stream;
    struct Span *open;   /* the calls open on this stream */
    uint64_t open_timed; /* how many of those have a slot */
    uint64_t finished;   /* the GPU is known to be past the calls before this one */
    _Atomic uint64_t tail;
    EventPair *pairs[POOL_PAIRS];
    /* Written by the holder of the resolver's lock. */
    _Atomic uint64_t head;
    int64_t self_served_ns; /* until when turns leave it to readback_thread_catch_up() */
} StreamQueue;

typedef struct {
    int ordinal;
    CUcontext context;
    unsigned long long context_id;
    StreamQueue *_Atomic queues[MAX_QUEUES]; /* lane 0 is the default stream's */
    /* Written by the recording side. */
    atomic_int open[2]; /* timed calls on the default stream, and on others */
    atomic_int created; /* slots that have events */
    /* The marker watches closely until that time, for the sake of open calls, and until the default
     * stream's lane is resolved up to that place. */
    _Atomic int64_t dense_until_ns;
    _Atomic uint64_t dense_until_tail;
    EventPair *free;
    /* Written by the holder of the resolver's lock. */
    atomic_int deferred_count;   /* how many `deferred` there are */
    EventPair *_Atomic returned; /* the recording side takes the list whole */
    ClockSync clock_sync;
    BusySampler sampler;
    DeferredCall deferred[MOST_DEFERRED];
    EventPair pairs[POOL_PAIRS];
} Device;

extern Device *_Atomic devices[MAX_DEVICES];

/* Guards the recording side of every device. It is held across quick driver calls, such as a query,
 * but never across an event record on the program's stream, which can block. */
void gpu_lock(void);
void gpu_unlock(void);

/* The device's record, made on first use. NULL unless its primary context already exists. */
Device *device_open(int ordinal);

/* False, and device timing goes off, once the program has reset the device under us. */
bool device_is_intact(const Device *device);

/* Whether its context is both intact and the current one, if a single driver call can tell. */
bool device_is_current(const Device *device);

StreamQueue *device_queue(Device *device, CUstream stream);

/* NULL when the pool is empty or the driver failed. The device's context must be current. */
EventPair *device_take_pair(Device *device);
void device_put_pair(Device *device, EventPair *pair);    /* from the recording side */
void device_return_pair(Device *device, EventPair *pair); /* from the resolver */

/* The event after which the GPU is done with the slot. */
static inline CUevent pair_last_event(const EventPair *pair) {
    return pair->ended.stats ? pair->end : pair->start;
}

/* Whether one more call's events can be queued without any risk of blocking. */
bool queue_has_room(StreamQueue *queue);
void queue_append(StreamQueue *queue, EventPair *pair);

static inline bool queue_is_pending(StreamQueue *queue) {
    return atomic_load(&queue->head) != atomic_load(&queue->tail);
}

/* Drop all devices without a driver call. Returns whether there were any. */
bool devices_forget(void);
bool devices_after_fork(void);
