#include "listener/heard_calls.h"

#include <stdlib.h>
#include <string.h>

#include "base/locks.h"
#include "base/pages.h"
#include "base/threads.h"
#include "attribution/wakeup.h"

/* A third of a second of launching at full speed. */
enum { CALLS = 1 << 16, WAKEUP_CALLS = CALLS / 8 };

/* Guards adding. It is the innermost lock. */
FORK_SAFE_LOCK(SpinLock, lock);
static HeardCall *ring;
static uint64_t tail, dropped;
static int64_t latest_ns; /* of the latest call or look, so that times in the ring never go back */
static _Atomic uint64_t head, latest_stream;
static _Atomic HeardCount count;

enum { WAIT_SLOTS = 1 + 251 };
static atomic_int open_waits[WAIT_SLOTS];

uint64_t heard_stream_key(CUcontext context, CUstream stream) {
    if (stream > STREAM_PER_THREAD)
        return (uintptr_t)stream;
    return (uintptr_t)context ^
           (RARELY(stream == STREAM_PER_THREAD) ? (uint64_t)os_thread_id() << 42 : 0);
}

static void count_launch(uint64_t stream) {
    HeardCount next = heard_count();
    if (stream != latest_stream)
        next.before_change = next.launches;
    next.launches++;
    atomic_store_explicit(&latest_stream, stream, memory_order_relaxed);
    atomic_store_explicit(&count, next, memory_order_release);
}

SELDOM void heard_call_drop_inspection(HeardCall *call) {
    if (call->inspection) {
        inspection_release(call->inspection);
        estimate_retry(call->estimate);
    }
    call->inspection = NULL;
}

void heard_calls_add(HeardCall *call) {
    spin_lock(&lock);
    bool has_room = !RARELY(tail - head == CALLS);
    if (has_room) {
        HeardCall *added = heard_call_at(tail++);
        *added = *call;
        added->at_ns = latest_ns = later(latest_ns, call->end_ns);
        prefetch_to_write(heard_call_at(tail), sizeof *ring);
    }
    dropped += !has_room;
    if (call->work)
        count_launch(call->stream);
    bool is_due = has_room && tail % WAKEUP_CALLS == 0;
    spin_unlock(&lock);
    if (!has_room)
        heard_call_drop_inspection(call);
    if (RARELY(is_due) ||
        (RARELY(attribution_is_dozing) && atomic_exchange(&attribution_is_dozing, false)))
        sem_post(&attribution_wakeup);
}

HeardCount heard_count(void) {
    return atomic_load_explicit(&count, memory_order_acquire);
}

bool heard_other_stream_since(HeardCount before, uint64_t stream) {
    HeardCount now = heard_count();
    uint32_t launches = now.launches - before.launches;
    return launches && (latest_stream != stream || now.launches - now.before_change < launches);
}

bool heard_last_launch_on(CUcontext context, CUstream stream) {
    return latest_stream == heard_stream_key(context, stream);
}

static atomic_int *waits_on(uint64_t stream) {
    return &open_waits[stream ? 1 + stream % (WAIT_SLOTS - 1) : 0];
}

void heard_waits_add(uint64_t stream, int change) {
    *waits_on(stream) += change;
}

bool heard_wait_is_open(uint64_t stream) {
    return *waits_on(stream) > 0 || *waits_on(0) > 0;
}

Unread heard_calls_unread(void) {
    spin_lock(&lock);
    Unread unread = {head, tail, dropped, latest_ns = now_ns(), tail - head >= CALLS / 2};
    dropped = 0;
    spin_unlock(&lock);
    return unread;
}

HeardCall *heard_call_at(uint64_t position) {
    return &ring[position % CALLS];
}

void heard_calls_release_before(uint64_t position) {
    head = position;
}

void heard_calls_discard(void) {
    for (uint64_t past = heard_calls_unread().past; head < past; head++)
        heard_call_drop_inspection(heard_call_at(head));
}

bool heard_calls_prepare(void) {
    if (!ring && (ring = malloc(CALLS * sizeof *ring)))
        memset(ring, 0xff, CALLS * sizeof *ring); /* fault the pages in here, not in launches */
    return ring;
}
