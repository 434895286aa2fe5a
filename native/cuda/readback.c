#include "cuda/readback.h"

#include <math.h>

/* The other core has had the place of a later reading. By this many, there is time to fetch it. */
enum { READINGS_AHEAD = 2 };

static bool place_start(Device *device, Slot *slot, uint64_t ticket) {
    if (slot->placed == ticket)
        return true;
    if (!anchor_place(&device->anchor, slot->start, &slot->started_ns))
        return false;
    slot->has_tally = marker_tally_at(&device->marker, slot->started_ns, &slot->started_tally);
    slot->placed = ticket;
    return true;
}

/* If the slot changes hands meanwhile, the old ticket makes the result void. */
void readback_place_long_calls(Device *device) {
    for (int index = 0, created = device->created; index < created; index++) {
        Slot *slot = &device->slots[index];
        uint64_t ticket = atomic_load_explicit(&slot->ticket, memory_order_acquire);
        if (ticket)
            place_start(device, slot, ticket);
    }
}

/* `before` is the marker's tally at the call's start, or NULL if that is not known. */
static void file(Device *device, const Exit *exit, int64_t started_ns, int64_t device_ns,
                 const Tally *before) {
    Tally tally = {0};
    if (exit->watched && before &&
        marker_tally_at(&device->marker, started_ns + device_ns, &tally)) {
        tally.seen_ns -= before->seen_ns;
        tally.busy_ns -= before->busy_ns;
        tally.stalled_ns -= before->stalled_ns;
        tally.samples -= before->samples;
        tally.long_stalls -= before->long_stalls;
    }
    int64_t queued_ns = started_ns - exit->entered_ns;
    evidence_file(exit, device_ns, queued_ns > 0 ? queued_ns : 0, tally);
}

void readback_file(Device *device) {
    for (int index = 0, count = device->unfiled; index < count; index++) {
        const Reading *reading = &device->readings[index];
        Tally before;
        bool known = marker_tally_at(&device->marker, reading->started_ns, &before);
        file(device, &reading->exit, reading->started_ns, reading->device_ns,
             known ? &before : NULL);
    }
    device->unfiled = 0;
}

/* False if the call has been placed early, or cannot be placed. */
static bool set_aside(Device *device, const Slot *slot, int64_t device_ns) {
    if (device->unfiled == MOST_READINGS)
        readback_file(device);
    int count = device->unfiled;
    Reading *reading = &device->readings[count];
    claim_lines(&device->readings[(count + READINGS_AHEAD) % MOST_READINGS], sizeof *reading);
    if (slot->placed == slot->ticket ||
        !anchor_place(&device->anchor, slot->start, &reading->started_ns))
        return false;
    reading->exit = slot->exit;
    reading->device_ns = device_ns;
    atomic_store_explicit(&device->unfiled, count + 1, memory_order_release);
    return true;
}

/* False while the call has to stay in its queue. */
static bool read_call(Device *device, Slot *slot, bool is_own) {
    float ms = 0;
    int result = driver_failure();
    if (!result)
        result = cuda.event_elapsed(&ms, slot->start, slot_last_event(slot));
    if (result == CUDA_NOT_READY)
        return false;
    if (!slot->exit.figures)
        return true;
    if (!driver_ok(result)) {
        evidence_file_error(&slot->exit);
        return true;
    }
    int64_t device_ns = ms > 0 ? llrint(ms * 1e6) : 0;
    if (is_own && set_aside(device, slot, device_ns))
        return true;
    if (place_start(device, slot, slot->ticket))
        file(device, &slot->exit, slot->started_ns, device_ns,
             slot->has_tally ? &slot->started_tally : NULL);
    else if (anchor_is_coming(&device->anchor))
        return false;
    else
        evidence_file(&slot->exit, device_ns, -1, (Tally){0});
    return true;
}

static uint64_t read_lane(Device *device, Lane *lane, bool is_own) {
    uint64_t first = lane->head, head = first;
    for (uint64_t tail = lane->tail; head != tail;) {
        Slot *slot = lane->queue[head % POOL_SLOTS];
        if (!read_call(device, slot, is_own))
            break;
        atomic_store_explicit(&lane->head, ++head, memory_order_release);
        (is_own ? device_put_slot : device_return_slot)(device, slot);
    }
    return head - first;
}

void readback_lane(Device *device, Lane *lane) {
    read_lane(device, lane, false);
}

APART uint64_t readback_own_lane(Device *device, Lane *lane) {
    return read_lane(device, lane, true);
}
