/* CUPTI's buffers, and their records as items that wait to be folded.
 *
 * CUPTI makes a kernel's record at its launch, and hands a buffer back only when all that is in it
 * has finished. So whatever was launched before the oldest buffer still out was asked for has
 * arrived, with its times: that moment is the horizon.
 *
 * But for the two callbacks, only the holder of the lock in control.c calls these. */
#pragma once
#include "cupti/library.h"

/* A host call has a Role as its kind, and work on the GPU one of these. */
enum { WORK_KERNEL = 32, WORK_MEMSET, WORK_COPY };

typedef struct {
    int64_t start_ns, end_ns; /* both 0 for work that had not finished when it was handed back */
    int64_t at_ns;            /* when the host call returned; for work, the call that launched it */
    uint64_t stream;          /* of work: see stream_key */
    uint64_t detail;          /* a kernel's name by number, or a copy's bytes */
    uint64_t order;           /* in which CUPTI made the records */
    uint32_t correlation;     /* shared by a host call and its work; 0 if it launches none */
    uint32_t thread;          /* 0 for work whose host call is not known */
    uint8_t kind, route;
    bool from_callback; /* a host call that came from the listener */
    bool untimed;       /* a host call whose start is not known, and is given as its end */
} Item;

typedef struct {
    Item *items; /* by at_ns, each host call just before its work. Valid until the next take */
    size_t count;
    int64_t horizon_ns;
    uint64_t dropped; /* records lost since the last take */
    bool has_orphans; /* many kernels have come without their host calls */
    bool is_stuck;    /* the listener has met a stuck thread, whose work may be misplaced */
    bool canary;      /* one has come back */
    bool complete;    /* no buffer is out */
} Batch;

static inline uint64_t stream_key(uint32_t context, uint32_t stream) {
    return (uint64_t)context << 32 | stream;
}

void buffers_provide(uint8_t **buffer, size_t *size, size_t *most_records);
void buffers_receive(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used);

/* The items before the horizon, which is at most `flushed_ns`: when CUPTI was last flushed. */
Batch buffers_take(int64_t flushed_ns);

/* Forget all items and buffers. Those that are out are their holder's to free or keep. */
void buffers_clear(void);
void buffers_after_fork(void);
