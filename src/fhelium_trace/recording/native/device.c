#include "device.h"

#include <stdlib.h>

#include "clock.h"

/* A stream holds about 1,020 unfinished launches and event records; the next one blocks until the
 * GPU catches up. We take at most half of that. */
#define UNFINISHED_CALLS 256
/* In a tight loop the GPU may be behind by nothing but our own events, at 3 µs a pair. */
#define CATCH_UP_NS (10 * MICROSECOND)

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
    if (!(device->lanes[0] = calloc(1, sizeof(Lane))) ||
        !driver_ok(cuda.primary_retain(&device->context, ordinal)) ||
        (cuda.context_id && !driver_ok(cuda.context_id(device->context, &device->context_id)))) {
        free(device->lanes[0]);
        free(device);
        return NULL;
    }
    return devices[ordinal] = device;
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

Lane *device_lane(Device *device, CUstream stream) {
    Lane *unused = NULL;
    int index = 0;
    for (Lane *lane; index < MAX_LANES && (lane = device->lanes[index]); index++) {
        if (lane->stream == stream)
            return lane;
        if (index && !unused && !lane->open && !lane_is_pending(lane))
            unused = lane;
    }
    if (!unused && index < MAX_LANES)
        unused = device->lanes[index] = calloc(1, sizeof(Lane));
    if (unused)
        unused->stream = stream;
    return unused;
}

Slot *device_take_slot(Device *device) {
    if (!device->free)
        device->free = atomic_exchange(&device->returned, NULL);
    Slot *slot = device->free;
    if (slot) {
        device->free = slot->next_free;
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

/* A long queue may only mean that the resolver is asleep, so ask the GPU about the call that
 * matters. Its slot cannot be recorded again meanwhile: that takes the GIL, which we hold. */
bool lane_has_room(Lane *lane) {
    uint64_t tail = atomic_load_explicit(&lane->tail, memory_order_relaxed);
    if (tail - atomic_load(&lane->head) < UNFINISHED_CALLS)
        return true;
    CUevent oldest = lane->queue[(tail - UNFINISHED_CALLS) % POOL_SLOTS]->end;
    int mode = CAPTURE_MODE_RELAXED; /* or the query would break another thread's capture */
    if (!driver_ok(cuda.exchange_capture_mode(&mode)))
        return false;
    int result = cuda.event_query(oldest);
    if (result == CUDA_NOT_READY && lane->stuck_at != tail) {
        int64_t deadline = now_ns() + CATCH_UP_NS;
        while ((result = cuda.event_query(oldest)) == CUDA_NOT_READY && now_ns() < deadline)
            ;
        lane->stuck_at = tail;
    }
    cuda.exchange_capture_mode(&mode);
    return result != CUDA_NOT_READY && driver_ok(result);
}

void lane_append(Lane *lane, Slot *slot) {
    uint64_t tail = atomic_load_explicit(&lane->tail, memory_order_relaxed);
    lane->queue[tail % POOL_SLOTS] = slot;
    atomic_store(&lane->tail, tail + 1);
}

bool devices_forget(void) {
    bool any = false;
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        any |= atomic_exchange(&devices[ordinal], NULL) != NULL;
    return any;
}
