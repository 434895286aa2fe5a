/* One owner's histograms and tables of sums, kept in cells that appear on first use.
 *
 * Each cell has one kind of writer. The host side (host and corrected histograms, the calls and
 * epoch tables, its Side and its Latest) is written with the GIL. The device side (all the rest) is
 * written with the lock of evidence.h. Whoever holds both sees a consistent store. */
#pragma once
#include <stdatomic.h>

#include "store/call_records.h"
#include "store/timeline.h"

typedef struct Histogram Histogram;
typedef struct ActivityCells ActivityCells;

/* What the host side, or the device side, keeps beside histograms. */
typedef struct {
    Timeline *timeline;
    Slowest by_host, by_device;
} ClockHistory;

/* The resolver reads all of this, and each call writes to the object around it. */
typedef struct {
    Store *store; /* borrowed: whoever owns the Figures keeps the store alive */
    uint32_t owner;
    atomic_int samples, brevity; /* see device_stats_wants_samples() */
    Cell *tables[TABLE_COUNT];
    Histogram *histograms[SERIES_COUNT];
    Latest *latest;                /* borrowed like the store: the process's two */
    ActivityCells *activity_cells; /* of mode exact: one block, on the device side */
    ClockHistory histories[2];     /* like `latest`, by SERIES_HOST and SERIES_DEVICE */
} Stats;

static inline double *stats_table(Stats *stats, int table) {
    if (!stats->tables[table])
        stats->tables[table] = store_new_cell(stats->store, KIND_SUMS, stats->owner, table, 0);
    return stats->tables[table]->sums;
}

void stats_add(Stats *stats, int series, int64_t value_ns);

/* Add a call to SERIES_HOST or SERIES_DEVICE, to its time window, and to the single calls. */
void stats_add_call(Stats *stats, int series, const CallRecord *call);

/* Add `value_ns` and the calls that it held up: value - interval, value - 2 interval, ... */
void stats_add_corrected(Stats *stats, int64_t value_ns, int64_t interval_ns);

void stats_free(Stats *stats);
