#include "cuda/device_span.h"

#include <stddef.h>

#include "base/clock.h"
#include "cuda/readback_thread.h"

#define PAIR_PATIENCE_NS (50 * MICROSECOND)
/* The clocks drift apart between an event and the moment that it stands for. */
#define LENT_FOR_NS (10 * MILLISECOND)

atomic_bool met_own_context, met_no_such_device;

/* A thread has no current context until its first CUDA call. Its first region is timed in case that
 * CUDA call comes inside the region. If none came, the thread records no more events until it has a
 * context: an event record can wait for another thread's pageable copy, and a CPU worker never
 * should. */
static _Thread_local bool thread_has_no_context;

static CUcontext current_context(void) {
    CUcontext context = NULL;
    return cuda.context_current(&context) == CUDA_SUCCESS ? context : NULL;
}

/* Make the device's context current. Returns whether pop_context() has to undo that. */
static bool push_context(const Device *device) {
    return current_context() != device->context && driver_ok(cuda.context_push(device->context));
}

static void pop_context(bool pushed) {
    CUcontext popped;
    if (pushed)
        cuda.context_pop(&popped);
}

static Device *find_device(Span *span, int ordinal, CUstream stream, CUcontext context) {
    if (ordinal >= 0) {
        Device *device = device_open(ordinal);
        if (!device && ordinal >= driver_device_count())
            met_no_such_device = true;
        return device;
    }
    if (stream > STREAM_PER_THREAD && !driver_ok(cuda.stream_context(stream, &context)))
        return NULL;
    if (context)
        return device_of_context(context, &met_own_context);
    span->tentative = true;
    return thread_has_no_context ? NULL : device_open(0);
}

void span_select_device(Span *span, int ordinal, CUstream stream) {
    *span = (Span){.untimed = CALLS_NO_DEVICE, .stream = stream == STREAM_LEGACY ? NULL : stream};
    CUcontext context = NULL;
    if (ordinal == DEVICE_HOST || !cuda.loaded || cuda_forbidden)
        return;
    Device *device = device_latest();
    if (ordinal == DEVICE_CURRENT && stream <= STREAM_PER_THREAD && device &&
        device_is_current(device)) {
        span->device = device;
        span->is_current = true;
        return;
    }
    device = NULL;
    if (!driver_failure() && cuda.context_current(&context) == CUDA_SUCCESS) /* CUDA has started */
        device = find_device(span, ordinal, stream, context);
    span->lacks_context = !context;
    span->is_current = device && device->context == context;
    if (device && device_is_intact(device))
        span->device = device;
    else if (driver_failure())
        span->untimed = CALLS_DEVICE_ERROR;
}

static int reason_for(int result) {
    if (is_capture_error(result))
        return CALLS_CAPTURE;
    return driver_ok(result) ? TIMED : CALLS_DEVICE_ERROR;
}

/* The default stream answers with a capture error while any blocking stream is capturing. The
 * driver is quicker to find it as STREAM_LEGACY than as NULL. */
static int check_capture(CUstream stream) {
    int capturing = 0, result = cuda.stream_is_capturing(stream ?: STREAM_LEGACY, &capturing);
    return capturing ? CALLS_CAPTURE : reason_for(result);
}

static void count_open(Span *span, int change) {
    span->queue->open_timed += change;
    atomic_int *open = &span->device->open_timed;
    atomic_store_explicit(open, *open + change, memory_order_release);
}

/* The pool runs out when the read-back thread lags. Then read events on this thread or, if a poll
 * is under way, wait briefly for one event pair. */
static EventPair *take_pair(Device *device) {
    EventPair *pair = device_take_pair(device);
    if (pair || driver_failure())
        return pair;
    int64_t deadline = readback_thread_help(0) ? 0 : now_ns() + PAIR_PATIENCE_NS;
    while (!device->returned && now_ns() < deadline)
        ;
    return device_take_pair(device);
}

/* A stream that has been given nothing since its latest event needs no new one. A call never ends
 * on the event that it began with, so one in which nothing was heard still measures the stream.
 * This function and the next need gpu_lock. */
static void try_to_borrow(const Span *span, Mark *mark) {
    const StreamQueue *queue = span->queue;
    if (!span->heard || span->heard != queue->latest_heard ||
        queue->latest.event == span->pair->start.event)
        return;
    int64_t now = now_ns();
    if (now - queue->latest_ns < LENT_FOR_NS &&
        clock_sync_is_recent(&span->device->clock_sync, now)) {
        *mark = queue->latest;
        mark->lender->users++;
    }
}

/* Each thread has a per-thread stream of its own, but they all share one queue. */
static void offer(const Span *span, Mark mark, int64_t recorded_ns) {
    StreamQueue *queue = span->queue;
    if (!span->heard || mark.lender || span->stream == STREAM_PER_THREAD)
        return;
    span->pair->users++;
    device_release_pair(span->device, queue->latest.lender);
    queue->latest = (Mark){mark.event, span->pair, mark.launches};
    queue->latest_heard = span->heard;
    queue->latest_ns = recorded_ns;
}

static void reserve_pair(Span *span) {
    static uint64_t serials;
    gpu_lock();
    if (span->queue && queue_has_room(span->queue) && (span->pair = take_pair(span->device))) {
        span->serial = ++serials;
        count_open(span, 1);
        span->pair->start = (Mark){span->pair->own_start, .launches = span->launches};
        span->pair->end = (Mark){span->pair->own_end};
        try_to_borrow(span, &span->pair->start);
    }
    gpu_unlock();
}

static int record_start(Span *span) {
    reserve_pair(span);
    if (!span->pair)
        return driver_failure() ? CALLS_DEVICE_ERROR : CALLS_OVERFLOW;
    readback_thread_wake();
    Mark start = span->pair->start;
    return start.lender ? TIMED
                        : reason_for(device_record(span->device, start.event, span->stream));
}

/* As in take_pair(), a queue may be free for this stream once its calls have been read. */
static void join_stream(Span *span, bool wanted) {
    gpu_lock();
    StreamQueue *queue = span->queue = device_queue(span->device, span->stream);
    if (!queue && wanted && readback_thread_help(0))
        queue = span->queue = device_queue(span->device, span->stream);
    if (queue) {
        if ((span->older = queue->open))
            span->older->newer = span;
        queue->open = span;
        if (wanted)
            readback_thread_catch_up(span->device, queue);
    }
    gpu_unlock();
}

bool span_may_be_full(const Span *span, uint32_t launches) {
    StreamQueue *queue = span->stream ? span->queue : &span->device->default_queue;
    if (span->stream == STREAM_PER_THREAD)
        return launches > SAFE_BACKLOG;
    if (queue && launches - queue->launches_done <= SAFE_BACKLOG)
        return false;
    gpu_lock();
    queue = queue ?: device_queue(span->device, span->stream);
    bool may = !queue || !device_is_current(span->device) || queue_may_be_full(queue, launches);
    gpu_unlock();
    return may;
}

void span_begin(Span *span, bool wanted) {
    bool pushed = wanted && !span->is_current && push_context(span->device);
    join_stream(span, wanted);
    span->untimed = !wanted            ? CALLS_SAMPLED_OUT
                    : driver_failure() ? CALLS_DEVICE_ERROR
                                       : check_capture(span->stream);
    if (span->untimed == TIMED)
        span->untimed = record_start(span);
    pop_context(pushed);
}

void span_announce(Span *span, int64_t entered_ns) {
    if (span->untimed != TIMED)
        return;
    atomic_store_explicit(&span->pair->serial, span->serial, memory_order_release);
    if (span->heard && !span->pair->start.lender) {
        gpu_lock();
        offer(span, span->pair->start, entered_ns);
        gpu_unlock();
    }
}

void span_end(Span *span) {
    if (span->tentative && span->device && !cuda_forbidden) {
        CUcontext context = current_context();
        gpu_lock();
        span->tentative = thread_has_no_context = !context;
        gpu_unlock();
        if (context != span->device->context)
            span->untimed = CALLS_NO_DEVICE;
    }
    if (span->untimed == TIMED && span->heard) {
        gpu_lock();
        try_to_borrow(span, &span->pair->end);
        gpu_unlock();
    }
    if (span->untimed != TIMED || span->pair->end.lender)
        return;
    span->pair->end.launches = span->launches;
    bool is_current = device_is_current(span->device);
    if (!is_current && !device_is_intact(span->device)) {
        span->untimed = CALLS_DEVICE_ERROR;
        return;
    }
    bool pushed = !is_current && push_context(span->device);
    span->untimed = driver_failure() ? CALLS_DEVICE_ERROR : check_capture(span->stream);
    if (span->untimed == TIMED)
        span->untimed = reason_for(device_record(span->device, span->pair->own_end, span->stream));
    pop_context(pushed);
}

void span_release(Span *span, bool counts) {
    StreamQueue *queue = span->queue;
    if (span->older)
        span->older->newer = span->newer;
    *(span->newer ? &span->newer->older : &queue->open) = span->older;
    EventPair *pair = span->pair;
    if (pair) {
        if (counts)
            offer(span, pair->end, pair->ended.entered_ns + pair->ended.call.extent_ns);
        else
            pair->ended.stats = NULL;
        pair->ended.call.gpu = span->device->ordinal;
        pair->ended.call.stream = (uintptr_t)span->stream;
        if (pair->serial) /* a start event takes room in the stream even if the call is dropped */
            queue_append(queue, pair);
        else
            device_release_call(span->device, pair);
        count_open(span, -1);
    }
    span->queue = NULL;
    span->pair = NULL;
}

bool span_was_captured(const Span *span) {
    if (span->untimed != CALLS_SAMPLED_OUT || driver_failure())
        return span->untimed == CALLS_CAPTURE;
    bool pushed = push_context(span->device);
    bool capturing = !driver_failure() && check_capture(span->stream) == CALLS_CAPTURE;
    pop_context(pushed);
    return capturing;
}

void span_synchronize(const Span *span) {
    if (!span->device || !device_is_intact(span->device))
        return;
    bool pushed = push_context(span->device);
    if (!driver_failure() && check_capture(span->stream) == TIMED)
        reason_for(cuda.context_synchronize());
    pop_context(pushed);
}

bool span_missed_cuda_start(const Span *span) {
    return span->lacks_context && !span->device && !cuda_forbidden && current_context();
}
