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
typedef struct Activity Activity;

/* What the host side, or the device side, keeps beside histograms. */
typedef struct {
    Timeline *timeline;
    Slowest by_host, by_device;
} Side;

/* The resolver reads all of this, and each call writes to the object around it. */
typedef struct {
    Padding before;
    Store *store; /* borrowed: whoever owns the Figures keeps the store alive */
    uint32_t owner;
    atomic_int samples, brevity; /* see evidence_wants_samples() */
    Cell *tables[TABLE_COUNT];
    Histogram *histograms[SERIES_COUNT];
    Latest *latest;     /* borrowed like the store: the process's two */
    Activity *activity; /* of mode exact: one block, on the device side */
    Side sides[2];      /* like `latest`, by SERIES_HOST and SERIES_DEVICE */
    Padding after;
} Figures;

static inline double *figures_table(Figures *figures, int table) {
    if (!figures->tables[table])
        figures->tables[table] =
            store_new_cell(figures->store, KIND_SUMS, figures->owner, table, 0);
    return figures->tables[table]->sums;
}

void figures_add(Figures *figures, int series, int64_t value_ns);

/* Add a call to SERIES_HOST or SERIES_DEVICE, to its time window, and to the single calls. */
void figures_add_call(Figures *figures, int series, const CallRecord *call);

/* Add `value_ns` and the calls that it held up: value - interval, value - 2 interval, ... */
void figures_add_corrected(Figures *figures, int64_t value_ns, int64_t interval_ns);

void figures_free(Figures *figures);
