#include "cuda/device.h"

#include <stdlib.h>

#include "base/clock.h"

/* A stream holds about 1,020 unfinished launches and event records; the next one blocks until the
 * GPU catches up. Open and pending calls together take at most half of that. */
#define UNFINISHED_CALLS 256
/* A tight loop can queue events faster than the GPU takes them, at 3 µs a pair, and would reach
 * that bound with no work queued at all. So from the first count on, a call lingers for up to a
 * pair's time until the queue is down to the second. Even a loop that the GPU keeps up with runs
 * some 70 calls ahead of it. */
#define PACED_CALLS 192
#define UNPACED_CALLS 160
#define PACE_NS (4 * MICROSECOND)

Device *_Atomic devices[MAX_DEVICES];

Device *device_open(int ordinal) {
    if (ordinal >= MAX_DEVICES)
        return NULL;
    Device *device = devices[ordinal];
    if (device)
        return device;
    unsigned flags;
    int active;
    if (cuda.primary_state(ordinal, &flags, &active) != CUDA_SUCCESS || !active)
        return NULL;
    if (!(device = calloc(1, sizeof *device)))
        return NULL;
    device->ordinal = ordinal;
    device->lanes[0] = calloc(1, sizeof(Lane));
    if (!device->lanes[0] || !driver_ok(cuda.primary_retain(&device->context, ordinal)) ||
        (cuda.context_id && !driver_ok(cuda.context_id(device->context, &device->context_id)))) {
        free(device->lanes[0]);
        free(device);
        return NULL;
    }
    devices[ordinal] = device;
    return device;
}

APART bool device_is_intact(const Device *device) {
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

Lane *device_lane(Device *device, CUstream stream) {
    Lane *unused = NULL;
    int index = 0;
    for (Lane *lane; index < MAX_LANES && (lane = device->lanes[index]); index++) {
        if (likely(lane->stream == stream))
            return lane;
        if (index && !unused && !lane->open && !lane_is_pending(lane))
            unused = lane;
    }
    if (!unused && index < MAX_LANES) {
        unused = calloc(1, sizeof(Lane));
        device->lanes[index] = unused;
    }
    if (unused)
        unused->stream = stream;
    return unused;
}

Slot *device_take_slot(Device *device) {
    if (unlikely(!device->free))
        device->free = atomic_exchange(&device->returned, NULL);
    Slot *slot = device->free;
    if (likely(slot)) {
        if ((device->free = slot->next_free))
            claim_lines(device->free, offsetof(Slot, placed));
        return slot;
    }
    if (device->created == POOL_SLOTS)
        return NULL;
    slot = &device->slots[device->created];
    if (!driver_ok(cuda.event_create(&slot->start, EVENT_TIMING)) ||
        !driver_ok(cuda.event_create(&slot->end, EVENT_TIMING)))
        return NULL;
    device->created++;
    return slot;
}

void device_put_slot(Device *device, Slot *slot) {
    atomic_store_explicit(&slot->ticket, 0, memory_order_release);
    slot->next_free = device->free;
    device->free = slot;
}

void device_return_slot(Device *device, Slot *slot) {
    atomic_store_explicit(&slot->ticket, 0, memory_order_release);
    slot->next_free = atomic_load(&device->returned);
    while (!atomic_compare_exchange_weak(&device->returned, &slot->next_free, slot))
        ;
}

/* Whether the GPU is past the call `back` places before the tail, given `patience_ns` to get there.
 * The call's slot cannot be recorded again meanwhile: that takes the GIL, which we hold. */
APART static bool has_finished(Lane *lane, uint64_t tail, uint64_t back, int64_t patience_ns) {
    CUevent last = slot_last_event(lane->queue[(tail - back) % POOL_SLOTS]);
    float ms;
    int64_t deadline = now_ns() + patience_ns;
    int result;
    do /* this is several times quicker than cuEventQuery */
        result = cuda.event_elapsed(&ms, last, last);
    while (result == CUDA_NOT_READY && now_ns() < deadline);
    if (result == CUDA_NOT_READY || !driver_ok(result))
        return false;
    if (tail - back >= lane->finished)
        lane->finished = tail - back + 1;
    return true;
}

/* A long queue may only mean that the resolver is asleep, so ask the GPU. */
bool lane_has_room(Lane *lane) {
    uint64_t tail = atomic_load_explicit(&lane->tail, memory_order_relaxed);
    if (likely(tail - lane->finished + lane->open_timed < PACED_CALLS))
        return true;
    if (lane->open_timed >= UNFINISHED_CALLS)
        return false;
    uint64_t head = lane->head;
    if (head > lane->finished)
        lane->finished = head;
    uint64_t unfinished = tail - lane->finished, allowed = UNFINISHED_CALLS - lane->open_timed;
    if (unfinished < PACED_CALLS && unfinished < allowed)
        return true;
    int mode = CAPTURE_MODE_RELAXED; /* or a query would break another thread's capture */
    if (!driver_ok(cuda.exchange_capture_mode(&mode)))
        return false;
    bool room = unfinished < allowed || has_finished(lane, tail, allowed, 0);
    if (room && unfinished >= PACED_CALLS)
        has_finished(lane, tail, UNPACED_CALLS, PACE_NS);
    cuda.exchange_capture_mode(&mode);
    return room;
}

void lane_append(Lane *lane, Slot *slot) {
    uint64_t tail = atomic_load_explicit(&lane->tail, memory_order_relaxed);
    lane->queue[tail % POOL_SLOTS] = slot;
    atomic_store_explicit(&lane->tail, tail + 1, memory_order_release);
    claim_lines(&lane->queue[(tail + 1) % POOL_SLOTS], 1);
}

bool devices_forget(void) {
    bool any = false;
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        any |= atomic_exchange(&devices[ordinal], NULL) != NULL;
    return any;
}
