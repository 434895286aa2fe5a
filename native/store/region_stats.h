/* The histograms and tables of sums of one region, or of the process. They are kept in cells of the
 * store, which are allocated on first use.
 *
 * Each cell is guarded by one lock. The host side (the host, corrected and cost histograms, the
 * calls, epoch and process tables, and the host clock's ClockHistory and Latest) is written under
 * the host lock. The device side (all the rest) is written under device_stats_lock. A thread that
 * holds both locks sees a consistent store. */
#pragma once
#include <stdatomic.h>

#include "store/timeline.h"

/* Records of single calls, for traces: a process's latest, and each region's slowest. */
typedef struct {
    Cell *cells[LATEST_CALLS / CALLS_A_CELL];
    unsigned next;
} Latest;

/* Chooses the places of the slowest calls. Of equal ones, the earlier stays. */
typedef struct {
    int64_t scores[SLOWEST_CALLS]; /* a call's time plus one; 0 where there is none yet */
    int weakest;
} TopTimes;

typedef struct {
    Cell *cells[SLOWEST_CALLS / CALLS_A_CELL];
    TopTimes top;
} Slowest;

static inline bool top_times_admit(const TopTimes *top, uint64_t ns) {
    return ns >= (uint64_t)top->scores[top->weakest];
}

/* Returns the place that an admitted call takes. */
static inline int top_times_add(TopTimes *top, uint64_t ns) {
    int place = top->weakest;
    top->scores[place] = ns + (ns < INT64_MAX);
    for (int index = 0; index < SLOWEST_CALLS; index++)
        if (top->scores[index] < top->scores[top->weakest])
            top->weakest = index;
    return place;
}

typedef struct Histogram Histogram;
typedef struct ActivityCells ActivityCells;
typedef struct LineCells LineCells;
typedef struct ProfileCells ProfileCells;
typedef struct ClipCells ClipCells;

/* What store/step_choice.c knows of one clock's calls. */
typedef struct {
    uint32_t beginning;
    int64_t total_ns, calls, due_call, previous_ns, slowest_ns[2];
} StepChoice;

/* One clock's time windows and slowest calls. */
typedef struct {
    Timeline *timeline;
    Slowest by_host, by_device;
    StepChoice steps;
} ClockHistory;

typedef struct {
    Store *store; /* borrowed: whoever owns the Stats keeps the store alive */
    uint32_t owner;
    Cell *tables[TABLE_COUNT];
    Histogram *histograms[SERIES_COUNT];
    Latest *latest; /* borrowed too: the process's latest calls, for each clock */
    ActivityCells
        *activity_cells;       /* for modes auto and exact; one allocation, on the device side */
    LineCells *line_cells;     /* likewise */
    ClockHistory histories[2]; /* indexed, like `latest`, by SERIES_HOST and SERIES_DEVICE */
    /* Only the process has these. */
    ProfileCells *profile_cells;
    ClipCells *clip_cells;
    _Atomic int64_t origin_ns, to_epoch_ns; /* as in its Recording */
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
