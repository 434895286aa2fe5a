/* Asks whether a device's default stream has work, without touching that stream: an event on a
 * private blocking stream fires only once the default stream's earlier work is done.
 * Only the holder of the resolver's lock uses it, with the device's context current. */
#pragma once
#include "cuda/driver.h"
#include "store/device_stats.h"

enum { MARKER_HISTORY = 4096 };

typedef struct {
    int64_t from_ns, at_ns; /* they differ for a stall, which is an interval */
    Tally total;            /* of all entries up to this one */
} MarkerEntry;

typedef struct {
    CUstream stream;
    CUevent event;
    bool in_flight;
    int64_t previous_ns; /* when the previous turn ended */
    int64_t active_ns;   /* when it last saw anything but an idle stream */
    int64_t wary_ns;     /* until when long stalls are likely, as it has met one */
    uint64_t count;
    MarkerEntry history[MARKER_HISTORY];
} Marker;

/* Take one sample, which stands for the time since the previous turn, `turns` times over.
 * `round_trip_ns` is how soon an idle stream answers. */
void marker_sample(Marker *marker, int64_t round_trip_ns, int turns);

/* A turn on which there is nothing to watch. */
void marker_skip(Marker *marker);

/* Count the time since the previous turn as idle, without a sample. */
void marker_assume_idle(Marker *marker);

/* The running sums at `time_ns`. False if the history no longer reaches back that far. */
bool marker_tally_at(const Marker *marker, int64_t time_ns, Tally *tally);
