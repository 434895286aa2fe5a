/* The histograms and tables of sums of one region, or of the process. They are kept in cells of the
 * store, which are allocated on first use.
 *
 * Each cell is guarded by one lock. The host side (the host, corrected and cost histograms, the
 * calls, epoch and process tables, and the host clock's ClockHistory and Latest) is written under
 * the host lock. The device side (all the rest) is written under device_stats_lock. A thread that
 * holds both locks sees a consistent store. */
#pragma once
#include <stdatomic.h>

#include "store/call_records.h"
#include "store/timeline.h"

typedef struct Histogram Histogram;
typedef struct ActivityCells ActivityCells;
typedef struct LineCells LineCells;

/* One clock's time windows and slowest calls. */
typedef struct {
    Timeline *timeline;
    Slowest by_host, by_device;
} ClockHistory;

typedef struct {
    Store *store; /* borrowed: whoever owns the Stats keeps the store alive */
    uint32_t owner;
    atomic_int samples, brevity; /* see device_stats_wants_samples() */
    Cell *tables[TABLE_COUNT];
    Histogram *histograms[SERIES_COUNT];
    Latest *latest; /* borrowed too: the process's latest calls, for each clock */
    ActivityCells
        *activity_cells;       /* for modes auto and exact; one allocation, on the device side */
    LineCells *line_cells;     /* likewise */
    ClockHistory histories[2]; /* indexed, like `latest`, by SERIES_HOST and SERIES_DEVICE */
} Stats;

static inline double *stats_table(Stats *stats, int table) {
    if (!stats->tables[table])
        stats->tables[table] = store_new_cell(stats->store, KIND_SUMS, stats->owner, table, 0);
    return stats->tables[table]->sums;
}

void stats_add(Stats *stats, int series, int64_t value_ns);

/* Add a call to the histogram of SERIES_HOST or SERIES_DEVICE and to its time window, and keep its
 * record among the latest calls and, if slow enough, the slowest. */
void stats_add_call(Stats *stats, int series, const CallRecord *call, Latest *latest);

/* Correct for coordinated omission: add `value_ns`, and the calls that it delayed (value -
 * interval, value - 2 interval, ...). */
void stats_add_corrected(Stats *stats, int64_t value_ns, int64_t interval_ns);

void stats_free(Stats *stats);
