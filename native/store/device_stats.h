/* The device side of a region's statistics: classifies each call that has device time, and adds the
 * call to its region. Any thread may call these functions. They take device_stats_lock themselves,
 * unless their comment says otherwise. */
#pragma once
#include "store/region_stats.h"

/* What the host knows of a call when it exits. */
typedef struct {
    Stats *stats;        /* may dangle unless `generation` is still the current one */
    uint64_t generation; /* of the store that `stats` belongs to */
    int64_t entered_ns;
    CallRecord call;
    double flops, bytes; /* negative when not given */
    uint32_t thread_id;  /* as the system numbers it; 0 if it is not known */
    float weight;        /* the calls that this one stands for: 1 / its chance of being timed */
    bool first, shared;
    bool unclassified;              /* see is_unclassified() */
    bool is_widened, had_no_device; /* see widening.h */
    struct Widening *widening;
} EndedCall;

/* The settings by which calls are classified. */
typedef struct {
    double ratio, gap_ns;
} Thresholds;

/* `queued_ns` is negative if the call's start event could not be mapped onto the host clock. */
void device_stats_add(const EndedCall *ended, int64_t device_ns, int64_t queued_ns);

/* `reason` is a column of TABLE_READBACK. */
void device_stats_add_untimed(const EndedCall *ended, int reason);

void device_stats_set_thresholds(Thresholds thresholds);
Thresholds device_stats_thresholds(void);

/* Start a new generation. Once this returns, no Stats of an earlier generation is touched. */
uint64_t device_stats_next_generation(void);

/* Guards the device side of every Stats. It is never held across a driver call, and the store's own
 * lock is the only one taken inside it. */
void device_stats_lock(void);
void device_stats_unlock(void);

/* Whether a Stats of this generation may be touched. The caller holds device_stats_lock. */
bool device_stats_is_current(uint64_t generation);
