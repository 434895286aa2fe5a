/* The CUDA calls that the listener has heard, in the order in which they returned. The program's
 * threads add them to a ring buffer, and the holder of the lock in control.c reads them. */
#pragma once
#include "listener/driver_calls.h"
#include "listener/inspection.h"
#include "listener/work_estimates.h"

typedef struct {
    int64_t start_ns, end_ns; /* of the host call, without the inspection around it */
    int64_t at_ns;            /* `end_ns`, unless another thread has got ahead of it since */
    CUcontext context;
    uint64_t stream; /* see heard_stream_key() */
    uint64_t size;   /* as in a Queued */
    Estimate *estimate;
    Inspection *inspection; /* until its events have been read */
    /* What the events showed, or 0: when the stream reached the work, and when the work ended. */
    int64_t reached_ns, finished_ns;
    int64_t work_ns; /* how long the work took; 0 if that was not measured */
    Notes notes;
    float added_ns;
    uint32_t thread;
    uint32_t correlation; /* in mode exact: see listener_correlate() */
    uint8_t device, role, form, work, route;
    bool is_first_launch; /* of its kernel, which the driver may have had to load */
} HeardCall;

/* Tells streams apart. The default streams have the same handles in every context and thread. */
uint64_t heard_stream_key(CUcontext context, CUstream stream);

/* How many launches and copies have been heard, and how many came before the latest change of
 * stream. Both wrap around. */
typedef struct {
    uint32_t launches, before_change;
} HeardCount;

/* Any thread may call these five. */
void heard_call_drop_inspection(HeardCall *call); /* if any. A later launch makes up for it */
void heard_calls_add(HeardCall *call);
HeardCount heard_count(void);
/* False if all work that any thread has queued since `before` went to `stream`. */
bool heard_other_stream_since(HeardCount before, uint64_t stream);
bool heard_last_launch_on(CUcontext context, CUstream stream);

/* A thread begins (1) or ends (-1) a wait for a stream, or for all (0). Any thread may. */
void heard_waits_add(uint64_t stream, int change);
bool heard_wait_is_open(uint64_t stream); /* it may also be true for a stream of the same hash */

/* The unread calls are those from position `first` up to `past`. */
typedef struct {
    uint64_t first, past;
    uint64_t dropped; /* calls that found no room, since the previous look */
    int64_t at_ns;    /* no call will be added with an earlier time */
    bool is_filling;  /* calls will soon be dropped */
} Unread;

Unread heard_calls_unread(void);
HeardCall *heard_call_at(uint64_t position);
void heard_calls_release_before(uint64_t position);

/* Drop the unread calls, and their inspections. */
void heard_calls_discard(void);

/* False if there is no memory for the ring. */
bool heard_calls_prepare(void);
