/* Asks whether a device's default stream has work, without touching that stream: an event on a
 * private blocking stream fires only once the default stream's earlier work is done.
 * Only the holder of poll_lock uses it, with the device's context current. */
#pragma once
#include "cuda/driver.h"
#include "store/device_stats.h"

enum { SAMPLER_HISTORY = 4096 };

typedef struct {
    int64_t from_ns, at_ns; /* they differ for a stall, which is an interval */
    BusyTotals total;       /* of all entries up to this one */
} SamplerEntry;

typedef struct {
    CUstream stream;
    CUevent event;
    bool in_flight;
    int64_t previous_ns; /* when the previous poll ended */
    int64_t active_ns;   /* when it last saw anything but an idle stream */
    uint64_t count;
    SamplerEntry history[SAMPLER_HISTORY];
} BusySampler;

/* Take one sample, which stands for the time since the previous poll, `polls` times over.
 * `round_trip_ns` is how soon an idle stream answers. */
void sampler_sample(BusySampler *sampler, int64_t round_trip_ns, int polls);

/* A poll on which there is nothing to watch. */
void sampler_skip(BusySampler *sampler);

/* Count the time since the previous poll as idle, without a sample. */
void sampler_assume_idle(BusySampler *sampler);

/* The running sums at `time_ns`. False if the history no longer reaches back that far. */
bool sampler_totals_at(const BusySampler *sampler, int64_t time_ns, BusyTotals *totals);
