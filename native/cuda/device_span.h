/* The device side of one call: which stream it is on, and its two event records.
 * All of it runs on the recording thread, with the GIL. */
#pragma once
#include "cuda/device.h"

enum { DEVICE_CURRENT = -1, DEVICE_HOST = -2 };

/* A span's `untimed` is this, or the column of TABLE_CALLS that counts the reason. */
enum { TIMED = -1 };

typedef struct Span {
    int untimed;
    Device *device; /* NULL when there is none to use */
    CUstream stream;
    StreamQueue *queue; /* set while the span is in that lane's list of open calls */
    struct Span *newer, *older;
    EventPair *pair;
    int64_t dense_until_ns; /* until when it wants the marker's every sample, or 0 */
    bool is_current;        /* its context was the current one at entry */
    bool tentative;         /* its thread had not used CUDA at entry */
    bool watched;           /* the marker was running for it at entry */
} Span;

/* Things to tell the user, as bits. The module collects them. */
enum { REMARK_OWN_CONTEXT = 1, REMARK_NO_SUCH_DEVICE = 2 };
extern int span_remarks;

/* Set in a child forked from a process that had used CUDA. */
extern bool cuda_forbidden;

/* Choose the device: `ordinal`, else the one of `stream` (if not NULL), else the current one. */
void span_select_device(Span *span, int ordinal, CUstream stream);

/* Join `stream` and, if `wanted`, record the start event. */
void span_begin(Span *span, CUstream stream, bool wanted);

/* Publish the start event, once the entry time has been read, and set `dense_until_ns`. */
void span_announce(Span *span, int64_t dense_until_ns);

/* Record the end event, if the span is still being timed. */
void span_end(Span *span);

/* Leave the stream. A span that `counts` is timed, and its slot's exit has been filled in. */
void span_release(Span *span, bool counts);

bool span_is_capturing(const Span *span);

/* Wait for all work on the span's device, unless its stream is capturing. Needs no GIL. */
void span_synchronize(const Span *span);
