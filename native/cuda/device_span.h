/* The device side of one call: which stream it is on, and its two event records. The thread that
 * enters or leaves the call runs all of it. Only span_release() needs a lock to be held. */
#pragma once
#include "cuda/device.h"

enum { DEVICE_CURRENT = -1, DEVICE_HOST = -2 };

/* A span's `untimed` is TIMED, or the column of TABLE_CALLS that counts why it is not. */
enum { TIMED = -1 };

typedef struct Span {
    int untimed;
    bool is_current;    /* the device's context was the current one at entry */
    bool tentative;     /* its thread had not used CUDA at entry; changes under gpu_lock */
    bool lacks_context; /* its thread had no context at entry */
    Device *device;     /* NULL when there is none to use */
    CUstream stream;    /* NULL for the default stream */
    StreamQueue *queue; /* set while the span is in that queue's list of open calls */
    EventPair *pair;
    uint64_t serial; /* as in an EventPair */
    /* As of just before the start, and then of just before the end. */
    uint32_t launches; /* as in a Mark */
    uint64_t heard;    /* listener_work_serial() */
    /* Guarded by gpu_lock. */
    struct Span *newer, *older;
} Span;

/* Set when a call goes untimed for a reason that the user should hear. notices.c clears them. */
extern atomic_bool met_own_context, met_no_such_device;

/* Choose the device: `ordinal`, else the one of `stream` (if not NULL), else the current one. */
void span_select_device(Span *span, int ordinal, CUstream stream);

/* Before span_begin(): use the stream that a library has made current, which is not the default. */
static inline void span_use_stream(Span *span, CUstream stream) {
    span->stream = stream;
    span->tentative = false; /* a thread that has chosen a stream does use CUDA */
}

/* As queue_may_be_full(), for the span's stream. */
bool span_may_be_full(const Span *span, uint32_t launches);

/* Join the stream's open calls and, if `wanted`, record the start event. It needs a device. */
void span_begin(Span *span, bool wanted);

/* Show the start event to the read-back thread and to later calls. */
void span_announce(Span *span, int64_t entered_ns);

/* Record the end event, if the span is still being timed. */
void span_end(Span *span);

/* Whether span_release() is due. A forked child leaves its parent's queues alone. */
static inline bool span_is_on_stream(const Span *span) {
    return span->queue && !cuda_forbidden;
}

/* Leave the stream, and queue the events for read-back. Needs gpu_lock. If the span `counts`, it is
 * timed and `pair->ended` has been filled in. Wake the read-back thread afterwards. */
void span_release(Span *span, bool counts);

/* After span_end(): whether the call's work went into a graph capture, and so did not run. */
bool span_was_captured(const Span *span);

/* Wait for all work on the span's device, unless its stream is capturing. */
void span_synchronize(const Span *span);

/* At exit: whether the span has no device, because its thread has only now begun to use CUDA. */
bool span_missed_cuda_start(const Span *span);
