/* The live store's layout. data/layout.py mirrors it and says what each field means. */
#pragma once
#include <stdint.h>

enum { CELL_BYTES = 256, PAYLOAD_BYTES = 248, CHUNK_CELLS = 1024 };
enum { NARROW_COUNTS = 124, WORDS = 31 };

enum { FINEST_LEVEL = 24, RECENT_LEVEL = 33, OLDER_WINDOWS = 24, RECENT_WINDOWS = 8 };
enum { COARSE_BITS = 3, WINDOW_COUNTS = 56 };
enum { LATEST_CALLS = 2048, SLOWEST_CALLS = 8, CALLS_A_CELL = 4 };

enum { RANKED = 120, RANKED_A_CELL = 10, NAME_BYTES = PAYLOAD_BYTES - 4 };

typedef struct {
    uint64_t number;
    double count, ns;
} Ranked;

typedef struct {
    uint32_t number;
    char text[NAME_BYTES];
} Name;

typedef struct {
    int64_t key;
    uint64_t count;
    double total_ns;
    uint32_t counts[WINDOW_COUNTS];
} Window;

typedef struct {
    uint32_t owner;
    uint16_t thread;
    uint8_t gpu, failed;
    uint64_t stream;
    int64_t ended_ns, extent_ns, host_ns, queued_ns, device_ns;
} CallRecord;

typedef struct {
    uint32_t owner; /* a region's number, or 0 for the process */
    uint16_t part;
    uint8_t series;
    uint8_t kind; /* written last: a reader takes a cell of kind 0 as unused */
    union {
        char text[PAYLOAD_BYTES];
        uint16_t narrow[NARROW_COUNTS];
        uint64_t words[WORDS];
        double sums[WORDS];
        Window window;
        CallRecord calls[CALLS_A_CELL];
        Ranked ranked[RANKED_A_CELL];
        Name name;
    };
} Cell;

enum { KIND_TEXT = 1, KIND_SUMS, KIND_SUMMARY, KIND_NARROW, KIND_WIDE, KIND_WINDOW, KIND_CALLS };
enum { KIND_ACTIVITY = 8, KIND_RANKING, KIND_NAME };

/* Histograms of a region, and of the process. */
enum { SERIES_HOST, SERIES_DEVICE, SERIES_QUEUED, SERIES_READY, SERIES_CORRECTED, SERIES_COUNT };
enum { SERIES_HOST_COST, SERIES_DEVICE_COST };
enum { SUMMARY_TOTAL_LOW, SUMMARY_TOTAL_HIGH, SUMMARY_INVERTED_MIN, SUMMARY_MAX };

/* How a call with device time behaved. */
enum { CLASS_ASYNC, CLASS_BACKLOG, CLASS_BEHIND, CLASS_REST, CLASS_SHARED, CLASS_UNPLACED };
enum { CLASS_COUNT = 6 };

/* A region's tables of sums. */
enum {
    TABLE_CALLS,
    TABLE_READBACK,
    TABLE_EPOCH_CALLS,
    TABLE_EPOCH_LOGS,
    TABLE_EVIDENCE,
    TABLE_FIRST_EVIDENCE = TABLE_EVIDENCE + CLASS_COUNT,
    TABLE_COUNT = TABLE_FIRST_EVIDENCE + CLASS_COUNT,
};

enum {
    CALLS_ERRORS,
    CALLS_WARMUP,
    CALLS_OPEN,
    CALLS_FIRST,
    CALLS_FIRST_NS,
    CALLS_SELF_NS,
    CALLS_OVERLAPPED,
    CALLS_OUTERMOST_NS,
    CALLS_SYNCED,
    CALLS_DECLARED,
    CALLS_NO_DEVICE,
    CALLS_CAPTURE,
    CALLS_SAMPLED_OUT,
    CALLS_OVERFLOW,
    CALLS_DEVICE_ERROR,
    CALLS_FLOPS,
    CALLS_FLOPS_NS,
    CALLS_BYTES,
    CALLS_BYTES_NS,
    CALLS_APART,
};

enum {
    READBACK_DEVICE_ERROR,
    READBACK_FLOPS,
    READBACK_FLOPS_DELIVERED_NS,
    READBACK_FLOPS_DEVICE_NS,
    READBACK_BYTES,
    READBACK_BYTES_DELIVERED_NS,
    READBACK_BYTES_DEVICE_NS,
};

enum {
    EVIDENCE_CALLS,
    EVIDENCE_WEIGHT_NS,
    EVIDENCE_HOST_NS,
    EVIDENCE_DEVICE_NS,
    EVIDENCE_QUEUED_NS,
    EVIDENCE_HIDDEN_NS,
    EVIDENCE_UNREPORTED_NS,
    EVIDENCE_TRACKING,
    EVIDENCE_WATCHED_NS,
    EVIDENCE_SEEN_NS,
    EVIDENCE_BUSY_NS,
    EVIDENCE_STALLED_NS,
    EVIDENCE_SAMPLES,
    EVIDENCE_CHOSEN,
    EVIDENCE_VARIANCE,
};

/* The process's one table. */
enum { PROCESS_COVERED_NS, PROCESS_COVERED_SINCE_NS, PROCESS_LATEST_NS };

/* Mode exact. A region has a table for each of these classes, and again for its first call. */
enum { BOUND_ASYNC, BOUND_BACKLOG, BOUND_TRANSFER, BOUND_LAUNCH, BOUND_HOST, BOUND_DEVICE };
enum { BOUND_UNCLASSIFIED = 6, BOUND_COUNT, ACTIVITY_TABLES = 2 * BOUND_COUNT };
/* The process has these. */
enum { ACCOUNT_OUTSIDE, ACCOUNT_UNCLAIMED, ACCOUNT_ALL, ACCOUNT_COUNT };

enum { RANKING_KERNELS, RANKING_WAITED, RANKING_COUNT }; /* and again for the first call */
enum { WAITED_OUTSIDE = 0, WAITED_UNKNOWN = INT32_MAX };

enum {
    ROUTE_PAGEABLE_UP,
    ROUTE_PINNED_UP,
    ROUTE_PAGEABLE_DOWN,
    ROUTE_PINNED_DOWN,
    ROUTE_ON_DEVICE,
    ROUTE_PEER,
    ROUTE_ON_HOST,
    ROUTE_COUNT,
};

enum {
    ACTIVITY_CALLS,
    ACTIVITY_WEIGHT_NS,
    ACTIVITY_HOST_NS,
    ACTIVITY_SPAN_NS,
    ACTIVITY_BUSY_NS,
    ACTIVITY_READY_NS,
    ACTIVITY_HIDDEN_NS,
    ACTIVITY_UNREPORTED_NS,
    ACTIVITY_IDLE_NS,
    ACTIVITY_LAUNCHES,
    ACTIVITY_KERNEL_NS,
    ACTIVITY_MEMSET_NS,
    ACTIVITY_OTHER_STREAM_NS,
    ACTIVITY_TRANSFER_NS,
    ACTIVITY_LAUNCH_CALLS,
    ACTIVITY_OVERHEAD_NS,
    ACTIVITY_LAUNCHING_NS,
    ACTIVITY_BLOCKED_NS,
    ACTIVITY_WAITS,
    ACTIVITY_WAIT_NS,
    ACTIVITY_BACKLOG_NS,
    ACTIVITY_ALLOCATIONS,
    ACTIVITY_ALLOCATION_NS,
    ACTIVITY_LOAD_NS,
    ACTIVITY_FLOPS,
    ACTIVITY_FLOPS_KERNEL_NS,
    ACTIVITY_BYTES,
    ACTIVITY_BYTES_KERNEL_NS,
    ACTIVITY_DROPPED,
    ACTIVITY_ROUTES = WORDS, /* copies, bytes and time of each */
    ACTIVITY_COLUMNS = ACTIVITY_ROUTES + 3 * ROUTE_COUNT,
    ACTIVITY_PARTS = 2,
};
