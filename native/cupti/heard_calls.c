#include "cupti/heard_calls.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "cupti/wakeup.h"

/* A third of a second of launching at full speed. */
enum { CALLS = 1 << 16, WAKEUP_CALLS = CALLS / 8 };

/* Guards adding. It is the innermost lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static HeardCall *ring;
static uint64_t tail, dropped;
static _Atomic uint64_t head, latest_stream;
static _Atomic HeardCount count;

uint64_t heard_stream_key(CUcontext context, CUstream stream) {
    if (stream > STREAM_PER_THREAD)
        return (uintptr_t)stream;
    return (uintptr_t)context ^ (stream == STREAM_PER_THREAD ? (uint64_t)os_thread_id() << 42 : 0);
}

static void count_launch(uint64_t stream) {
    HeardCount next = heard_count();
    next.launches++;
    next.stream_changes += stream != latest_stream;
    atomic_store_explicit(&latest_stream, stream, memory_order_relaxed);
    atomic_store_explicit(&count, next, memory_order_release);
}

void heard_calls_add(const HeardCall *call) {
    pthread_mutex_lock(&lock);
    bool has_room = tail - head < CALLS;
    if (has_room) {
        HeardCall *added = heard_call_at(tail++);
        *added = *call;
        added->at_ns = now_ns();
    }
    dropped += !has_room;
    if (call->work)
        count_launch(call->stream);
    bool is_due = has_room && tail % WAKEUP_CALLS == 0;
    pthread_mutex_unlock(&lock);
    if (!has_room && call->inspection)
        inspection_release(call->inspection);
    if (is_due || (attribution_is_dozing && atomic_exchange(&attribution_is_dozing, false)))
        sem_post(&attribution_wakeup);
}

HeardCount heard_count(void) {
    return atomic_load_explicit(&count, memory_order_acquire);
}

bool heard_other_stream_since(HeardCount before, uint64_t stream) {
    HeardCount now = heard_count();
    return now.launches != before.launches &&
           (now.stream_changes != before.stream_changes || latest_stream != stream);
}

Unread heard_calls_unread(void) {
    pthread_mutex_lock(&lock);
    Unread unread = {head, tail, dropped, now_ns(), tail - head >= CALLS / 2};
    dropped = 0;
    pthread_mutex_unlock(&lock);
    return unread;
}

HeardCall *heard_call_at(uint64_t position) {
    return &ring[position % CALLS];
}

void heard_calls_release_before(uint64_t position) {
    head = position;
}

bool heard_calls_prepare(void) {
    if (!ring && (ring = malloc(CALLS * sizeof *ring)))
        memset(ring, 0xff, CALLS * sizeof *ring); /* fault the pages in here, not in launches */
    return ring;
}

void heard_calls_after_fork(void) {
    pthread_mutex_init(&lock, NULL);
}
