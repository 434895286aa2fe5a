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
#include "base/cache_lines.h"
#include "cuda/busy_sampler.h"

enum { MAX_DEVICES = 64, MAX_LANES = 64, POOL_SLOTS = 4096, MOST_READINGS = 1024 };

typedef struct Slot {
    CUevent start, end;
    struct Slot *next_free;
    _Atomic uint64_t ticket;        /* unique while `start` belongs to a call, else 0 */
    _Atomic clockid_t thread_clock; /* the processor time of the thread that made that call */
    Exit exit; /* without `figures` if the call was dropped after its start was recorded */
    /* The resolver's own: where the call with ticket `placed` started. */
    uint64_t placed;
    int64_t started_ns;
    Tally started_tally;
    bool has_tally;
} Slot;

/* A call that has given up its slot, but has yet to be filed. */
typedef struct {
    Exit exit;
    int64_t started_ns, device_ns;
} Reading;

typedef struct {
    /* Written by the recording side. */
    CUstream stream;
    struct Span *open;   /* the calls open on this stream */
    uint64_t open_timed; /* how many of those have a slot */
    uint64_t finished;   /* the GPU is known to be past the calls before this one */
    _Atomic uint64_t tail;
    Slot *queue[POOL_SLOTS];
    /* Written by the holder of the resolver's lock. */
    _Atomic uint64_t head;
    int64_t self_served_ns; /* until when turns leave it to resolver_catch_up() */
    Padding apart;
} Lane;

typedef struct {
    int ordinal;
    CUcontext context;
    unsigned long long context_id;
    Lane *_Atomic lanes[MAX_LANES]; /* lane 0 is the default stream's */
    /* Written by the recording side. */
    atomic_int open[2]; /* timed calls on the default stream, and on others */
    atomic_int created; /* slots that have events */
    /* The marker watches closely until that time, for the sake of open calls, and until the default
     * stream's lane is resolved up to that place. */
    _Atomic int64_t close_watch_ns;
    _Atomic uint64_t close_watch_tail;
    Slot *free;
    Padding apart;
    /* Written by the holder of the resolver's lock. */
    atomic_int unfiled;     /* how many `readings` there are */
    Slot *_Atomic returned; /* the recording side takes the list whole */
    Anchor anchor;
    Marker marker;
    Reading readings[MOST_READINGS];
    Slot slots[POOL_SLOTS];
} Device;

extern Device *_Atomic devices[MAX_DEVICES];

/* The device's record, made on first use. NULL unless its primary context already exists. */
RARE Device *device_open(int ordinal);

/* False, and device timing goes off, once the program has reset the device under us. */
bool device_is_intact(const Device *device);

/* Whether its context is both intact and the current one, if a single driver call can tell. */
bool device_is_current(const Device *device);

Lane *device_lane(Device *device, CUstream stream);

/* NULL when the pool is empty or the driver failed. The device's context must be current. */
Slot *device_take_slot(Device *device);
void device_put_slot(Device *device, Slot *slot);    /* from the recording side */
void device_return_slot(Device *device, Slot *slot); /* from the resolver */

/* The event after which the GPU is done with the slot. */
static inline CUevent slot_last_event(const Slot *slot) {
    return slot->exit.figures ? slot->end : slot->start;
}

/* Whether one more call's events can be queued without any risk of blocking. */
bool lane_has_room(Lane *lane);
void lane_append(Lane *lane, Slot *slot);

static inline bool lane_is_pending(Lane *lane) {
    return atomic_load(&lane->head) != atomic_load(&lane->tail);
}

/* Drop all devices without a driver call. Returns whether there were any. */
bool devices_forget(void);
