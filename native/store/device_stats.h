/* Files a call's device time, and the class of its behaviour, under its region. Needs no GIL. */
#pragma once
#include "store/region_stats.h"

/* What the marker saw, as running sums. */
typedef struct {
    int64_t seen_ns, busy_ns, stalled_ns, samples, long_stalls;
} BusyTotals;

/* What the host knows of a call when it exits. */
typedef struct {
    Stats *stats;        /* may dangle unless `generation` is still the current one */
    uint64_t generation; /* of the store that it belongs to */
    int64_t entered_ns;
    CallRecord call;
    double flops, bytes; /* negative when not given */
    float weight;        /* this many calls: one over the chance with which it was chosen */
    bool first, shared, watched;
    bool unclassified; /* see is_unclassified() */
} EndedCall;

/* The settings by which calls are classified. */
typedef struct {
    double ratio, gap_ns;
} Thresholds;

/* `queued_ns` is negative when the call could not be placed on the host's clock. */
void device_stats_add(const EndedCall *ended, int64_t device_ns, int64_t queued_ns,
                      BusyTotals totals);
void device_stats_add_error(const EndedCall *ended);

/* Whether the marker has yet to tell enough of this region, and can. Needs no lock. */
bool device_stats_wants_samples(const Stats *stats);

void device_stats_set_thresholds(Thresholds thresholds);
Thresholds device_stats_thresholds(void);

/* Start a new generation. No figures of an earlier one are touched after this returns. */
uint64_t device_stats_next_generation(void);

/* Keeps the device side of all figures still. It is never held across a driver call, and the
 * store's own lock is the only one taken inside it. */
void device_stats_lock(void);
void device_stats_unlock(void);

/* Whether figures of this generation may be touched. Needs that lock. */
bool device_stats_is_current(uint64_t generation);
