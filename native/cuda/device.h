/* What the recorder keeps for each GPU: a bounded pool of event pairs and, for each stream, a queue
 * of ended calls whose events have yet to be read.
 *
 * Recording threads take event pairs and append them to stream queues, under gpu_lock. The holder
 * of poll_lock (readback_thread.c), usually the read-back thread, reads the pairs and returns them
 * to the pool. The two sides synchronise only through atomics. A recording thread may try
 * poll_lock, to read events itself, but never waits for that lock. Devices are never freed, and
 * events are never destroyed. */
#pragma once
#include <stdatomic.h>

#include "cuda/clock_sync.h"
#include "store/device_stats.h"

enum { MAX_DEVICES = 64, MAX_QUEUES = 64, POOL_PAIRS = 4096, MOST_DEFERRED = 1024 };
/* A stream holds about 1,020 entries, of which regions and inspections may take three quarters. */
enum { SAFE_BACKLOG = 240 };

/* One end of a call on its stream. */
typedef struct {
    CUevent event;
    struct EventPair *lender; /* if `event` is an earlier one of the stream: its pair. Else NULL */
    uint32_t launches;        /* how many the listener had heard in the process by then */
} Mark;

typedef struct EventPair {
    CUevent own_start, own_end;
    Mark start, end;
    atomic_int users; /* its call, the marks that it has lent to, and a queue's `latest` */
    struct EventPair *next_free;
    _Atomic uint64_t serial; /* unique while `start` belongs to a call, else 0 */
    EndedCall ended; /* without `stats` if the call was dropped after its start was recorded */
    /* Guarded by poll_lock: the host time at `start`, of the call whose serial is `placed`. */
    uint64_t placed;
    int64_t started_ns;
} EventPair;

/* A call whose events have been read, but which has yet to be stored. */
typedef struct {
    EndedCall ended;
    int64_t device_ns, queued_ns;
} ReadCall;

typedef struct StreamQueue {
    /* Written under gpu_lock. */
    struct StreamQueue *_Atomic next;
    CUstream stream;
    struct Span *open;     /* the calls open on this stream */
    uint64_t open_timed;   /* how many of those have an event pair */
    uint64_t finished;     /* the GPU is known to be past the calls before this one */
    Mark latest;           /* the latest event that can be lent, */
    uint64_t latest_heard; /* the `heard` of its Span, */
    int64_t latest_ns;     /* and when it was recorded */
    _Atomic uint64_t tail;
    EventPair *pairs[POOL_PAIRS];
    /* Written under poll_lock. */
    _Atomic uint64_t head;
    _Atomic uint32_t launches_done; /* of a mark that the GPU is past. Written under either lock */
    int64_t self_served_ns; /* until then, polls leave the queue to readback_thread_catch_up() */
} StreamQueue;

typedef struct Device {
    struct Device *next;
    int ordinal;
    CUcontext context;
    unsigned long long context_id;
    _Atomic CUstream beside_default; /* see device_record() */
    /* Written under gpu_lock. */
    atomic_int open_timed; /* the open calls that have an event pair, on all streams */
    atomic_int created;    /* how many of `pairs` have had their events created */
    EventPair *free;
    EventPair *_Atomic returned; /* more free pairs, which the holder of either lock may add to */
    /* Written under poll_lock. */
    atomic_int deferred_count; /* how many `deferred` there are */
    ClockSync clock_sync;
    ReadCall deferred[MOST_DEFERRED];
    EventPair pairs[POOL_PAIRS];
    StreamQueue default_queue; /* the first of a list, with one for each stream */
} Device;

extern Device *_Atomic devices; /* a list, newest first */

/* Guards the recording side of every device: the fields that are marked above. It is held across
 * quick driver calls, such as a query, but never across an event record on the program's stream,
 * which can block. */
void gpu_lock(void);
void gpu_unlock(void);

/* The Device for this ordinal, made on first use. NULL unless its primary context already
 * exists. */
Device *device_open(int ordinal);

/* The Device whose primary context this is, or NULL. `*is_own` is set if the program made the
 * context itself. */
Device *device_of_context(CUcontext context, atomic_bool *is_own);

/* The one that device_of_context() last found, or else device 0. It may be NULL. */
Device *device_latest(void);

/* False once the program has reset the device. Device timing is then turned off. */
bool device_is_intact(const Device *device);

/* True if a single driver call shows that the device's context is both intact and current. */
bool device_is_current(const Device *device);

/* Record an event that fires when the stream's earlier work is done. NULL is the default stream.
 * The device's context must be current. Returns the driver's result. */
int device_record(Device *device, CUevent event, CUstream stream);

/* The stream's queue, or NULL if none can be had. Needs gpu_lock. */
StreamQueue *device_queue(Device *device, CUstream stream);

/* The pair has one user. NULL when the pool is empty or the driver failed. Needs gpu_lock, and the
 * device's context must be current. */
EventPair *device_take_pair(Device *device);

/* The pair, which may be NULL, has one user less. The caller holds gpu_lock or poll_lock. */
void device_release_pair(Device *device, EventPair *pair);

/* The pair's call needs no events any more. The same locks apply. */
void device_release_call(Device *device, EventPair *pair);

/* The mark after which the GPU is done with the pair's call. */
static inline Mark pair_last_mark(const EventPair *pair) {
    return pair->ended.stats ? pair->end : pair->start;
}

/* Whether so many of the process's `launches` may be unfinished on the stream that it could be
 * full. This function and the next two need gpu_lock. */
bool queue_may_be_full(StreamQueue *queue, uint32_t launches);

/* Whether one more call's events can be queued without any risk of blocking. */
bool queue_has_room(StreamQueue *queue);
void queue_append(StreamQueue *queue, EventPair *pair);

static inline bool queue_is_pending(StreamQueue *queue) {
    return atomic_load(&queue->head) != atomic_load(&queue->tail);
}

/* Drop all devices without a driver call. Returns whether there were any. */
bool devices_forget(void);
