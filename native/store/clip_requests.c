#include "store/clip_requests.h"

#include "base/locks.h"

atomic_bool clips_may_be_pending;

FORK_SAFE_LOCK(SpinLock, lock); /* guards the four below */
static ClipAim aim;
static PendingClip pending[CLIPS];
static struct {
    uint32_t owner;
    int64_t weight_ns;
} regions[CLIPPED_REGIONS];
static uint64_t serials;

void clips_begin(Stats *process, uint64_t generation) {
    spin_lock(&lock);
    aim.process = process;
    aim.generation = generation;
    memset(pending, 0, sizeof pending);
    memset(regions, 0, sizeof regions);
    spin_unlock(&lock);
}

/* The owner's first clip, or -1. It takes the place of a region of under half its weight. */
static int clips_of(uint32_t owner, int64_t weight_ns) {
    if (owner == PROCESS)
        return 0;
    int place = 0;
    for (int index = 1; index < CLIPPED_REGIONS && regions[place].owner != owner; index++)
        if (regions[index].owner == owner || regions[index].weight_ns < regions[place].weight_ns)
            place = index;
    if (regions[place].owner != owner && weight_ns / 2 <= regions[place].weight_ns)
        return -1;
    regions[place].owner = owner;
    regions[place].weight_ns = later(regions[place].weight_ns, weight_ns);
    return LOOP_CLIPS + place * CLIPS_A_REGION;
}

void clips_ask(ClipRequest request) {
    Stretch stretch = {request.thread, request.from_ns, request.until_ns, request.until_ns};
    spin_lock(&lock);
    int first = clips_of(request.owner, request.weight_ns);
    if (first >= 0)
        pending[first + request.slot] =
            (PendingClip){stretch, request.owner, ++serials, spans_added()};
    clips_may_be_pending = true;
    spin_unlock(&lock);
}

void clips_note_heard(int64_t from_ns, int64_t until_ns, bool is_estimate) {
    spin_lock(&lock);
    aim = (ClipAim){aim.process, aim.generation, from_ns, until_ns, is_estimate};
    spin_unlock(&lock);
}

PendingClip clips_pending(int clip, ClipAim *to) {
    spin_lock(&lock);
    PendingClip asked = pending[clip];
    *to = aim;
    spin_unlock(&lock);
    return asked;
}

void clips_settle(int clip, PendingClip asked, bool is_done) {
    spin_lock(&lock);
    if (pending[clip].serial == asked.serial)
        pending[clip] = is_done ? (PendingClip){0} : asked;
    clips_may_be_pending |= !is_done;
    spin_unlock(&lock);
}
