/* Provides CUPTI's activity buffers, and turns their records into items that await attribution.
 *
 * CUPTI makes a kernel's record at the launch, and returns a buffer only when all the work in it
 * has finished. So everything that was launched before CUPTI asked for the oldest buffer that it
 * still holds has arrived, with its times. That moment is called the horizon.
 *
 * CUPTI calls buffers_provide() and buffers_receive(). The other functions need the lock in
 * control.c. */
#pragma once
#include "cupti/library.h"

/* An Item's kind is a Role for a host call, and one of these for work on the GPU. */
enum { WORK_KERNEL = 32, WORK_MEMSET, WORK_COPY };

typedef struct {
    int64_t start_ns, end_ns; /* both 0 for work that was unfinished when its buffer came back */
    int64_t at_ns;            /* when the host call returned; for work, when its launch did */
    uint64_t stream;          /* for work: see stream_key() */
    uint64_t detail;          /* a kernel's name by number, or a copy's bytes */
    uint64_t order;           /* its position in the order in which CUPTI made the records */
    uint32_t correlation;     /* shared by a host call and its work; 0 if it launches none */
    uint32_t thread;          /* 0 for work whose host call is not known */
    uint8_t kind, route;
    bool from_callback; /* a host call that came from the API callbacks */
    bool untimed;       /* a host call whose start is not known, and is given as its end */
} Item;

typedef struct {
    Item *items; /* by at_ns, each host call just before its work. Valid until the next batch */
    size_t count;
    int64_t horizon_ns;
    uint64_t dropped; /* records lost since the previous batch */
    bool has_orphans; /* many kernels have come without their host calls */
    bool is_stuck;    /* the API callbacks saw a stuck thread, whose work may be misattributed */
    bool canary;      /* a canary record has come back: see is_lost() in control.c */
    bool complete;    /* CUPTI holds no buffer that it asked for before the flush */
} Batch;

static inline uint64_t stream_key(uint32_t context, uint32_t stream) {
    return (uint64_t)context << 32 | stream;
}

void buffers_provide(uint8_t **buffer, size_t *size, size_t *most_records);
void buffers_receive(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used);

/* The next batch: the items up to the horizon. `flushed_ns` is when CUPTI was last flushed, and the
 * horizon is no later. */
Batch buffers_take(int64_t flushed_ns);

/* Forget all items and buffers. A buffer that has not come back is left for its holder to free or
 * keep. */
void buffers_clear(void);
void buffers_after_fork(void);
