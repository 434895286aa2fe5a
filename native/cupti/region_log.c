#define _GNU_SOURCE
#include "cupti/region_log.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "cupti/activity_buffers.h"

/* A call takes four steps, and they wait until the GPU has done all that was launched before. */
enum { STEPS = 1 << 17, BELL_STEPS = STEPS / 8 };

static Step *ring;
static _Atomic uint64_t head, tail;
static bool broken; /* the latest step is a STEP_BREAK, which stands for those that found no room */

bool trail_prepare(void) {
    if (!ring && (ring = malloc(STEPS * sizeof *ring)))
        memset(ring, 0xff, STEPS * sizeof *ring); /* its pages are taken now, not inside calls */
    return ring;
}

void trail_add(Step step) {
    static _Thread_local uint32_t thread;
    uint64_t next = atomic_load_explicit(&tail, memory_order_relaxed), waiting = next - head;
    if (broken && (step.kind != STEP_BEGIN || waiting == STEPS))
        return;
    if ((broken = waiting == STEPS - 1))
        step = (Step){.kind = STEP_BREAK};
    step.thread = thread ? thread : (thread = syscall(SYS_gettid));
    step.at_ns = now_ns();
    ring[next % STEPS] = step;
    atomic_store_explicit(&tail, next + 1, memory_order_release);
    if (next % BELL_STEPS == BELL_STEPS - 1)
        sem_post(&fold_bell);
}

bool trail_may_resume(void) {
    return broken && tail - head <= STEPS / 2;
}

const Step *trail_peek(void) {
    uint64_t next = head;
    return next == tail ? NULL : &ring[next % STEPS];
}

void trail_advance(void) {
    head++;
}
