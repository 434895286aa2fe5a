/* What attribution works on: the host's CUDA calls, and the GPU work that they launched. Modes
 * `auto` and `exact` both describe a program in these terms. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a CUDA call does. */
typedef enum {
    ROLE_NONE,
    ROLE_LAUNCH, /* of a kernel or a memset */
    ROLE_GRAPH_LAUNCH,
    ROLE_COPY,
    ROLE_ASYNC_COPY,
    ROLE_WAIT,
    ROLE_POLL, /* asks whether work has finished: see polling.h */
    ROLE_ALLOCATE,
    ROLE_FREE,    /* which may also wait for the device */
    ROLE_LOAD,    /* sets up a context, a kernel or a graph */
    ROLE_STAGING, /* not a function: see polling_interrupt() */
    ROLE_CANARY,  /* not a function: see is_lost() in exact_source.c */
} Role;

/* An Item's kind is a Role for a host call, and one of these for work on the GPU. */
enum {
    WORK_KERNEL = 32,
    WORK_MEMSET,
    WORK_COPY,
    WORK_GRAPH, /* a whole replay, whose kernels were not seen */
};

/* What hashing showed of an upload's bytes. */
typedef enum {
    CONTENTS_UNREAD,
    CONTENTS_FIRST, /* they matched nothing, but what came before them was not hashed */
    CONTENTS_NEW,
    CONTENTS_REPEATED, /* the same line has uploaded them before */
    CONTENTS_RETURNED, /* they came from a download */
} Contents;

/* What can be learnt of a host call only while its thread is in it. See call_notes.h. */
typedef struct {
    union {
        struct {
            uint32_t source : 13; /* its line, as in sources.h */
            uint32_t origin : 13; /* for CONTENTS_RETURNED, the download's line */
            uint32_t contents : 3;
            uint32_t looks_repeated : 1; /* its spot check matched an earlier upload of the line */
        };
        uint32_t word;
        struct { /* for a launch: where it probably came from. See work_estimates.h */
            uint32_t : 13;
            uint32_t stack : 16, on_main : 1, has_stack : 1;
        };
    };
    float hashing_ns; /* spent after the call's `end_ns` */
} Notes;

/* A host call that names no stream or context, such as a wait for an event, has UNKNOWN_DEVICE. */
enum { MOST_DEVICES = 64, UNKNOWN_DEVICE = UINT8_MAX };

typedef struct {
    int64_t start_ns, end_ns; /* both 0 for work that was given up on before it finished */
    int64_t at_ns;            /* when the host call returned; for work, when its launch did */
    uint64_t stream;          /* for work: a key that is never 0 */
    union {
        uint64_t detail; /* a kernel's name by number, or a copy's bytes */
        Notes notes;     /* for a host call */
    };
    union {
        uint64_t order;      /* in mode exact: its position among CUPTI's records */
        int64_t earliest_ns; /* in mode auto: when the work would start on an idle stream */
    };
    uint32_t correlation; /* shared by a host call and its work; 0 if it launches none */
    uint32_t thread;      /* 0 for work whose host call is not known */
    union {
        float added_ns;      /* for a launch: the host time that tracing is estimated to add */
        float overlapped_ns; /* for a kernel in mode auto: its time beside other streams' kernels */
    };
    uint8_t kind, route;
    uint8_t device; /* the ordinal of the GPU that ran the work, or that the host call was for */
    bool is_record : 1; /* in mode exact: CUPTI's own record of a host call, which was not heard */
    bool untimed : 1;   /* a host call whose start is not known, or that waited for unknown work */
} Item;

typedef struct {
    Item *items; /* by at_ns, each host call just before its work. Valid until the next batch */
    size_t count;
    int64_t horizon_ns; /* all that was launched before then is in this batch or an earlier one */
    int64_t now_ns;     /* when it is attributed. A source need not set this */
    uint64_t dropped;   /* records lost since the previous batch */
    bool is_doubtful;   /* other records may be missing too, or matched to the wrong call */
    bool has_unknown_work; /* some GPU may have been running work whose times are not known */
    bool complete;         /* nothing is being held back for a later batch */
} Batch;

static inline int64_t item_length(const Item *item) {
    return item->end_ns - item->start_ns;
}
