/* Maps a device's event times onto the host clock, through an event whose host time is known.
 * Only the holder of the resolver's lock uses it, with the device's context current. */
#pragma once
#include <stdint.h>

#include "cuda/driver.h"

typedef struct {
    CUstream stream;
    CUevent event, spare;
    bool spare_in_flight;
    bool usable;             /* as of the latest clock_sync_renew() */
    int64_t host_ns;         /* when `event` fired; 0 before the first */
    int64_t wanted_since_ns; /* when the renewal now under way was first tried, or 0 */
    int64_t round_trip_ns;   /* the quickest record-and-see so far */
} ClockSync;

/* Whether it is too old to place events well. */
bool clock_sync_is_due(const ClockSync *clock_sync);

/* Renew the anchor if it is due. Returns true when it did. It never waits for the GPU's work. */
bool clock_sync_renew(ClockSync *clock_sync);

/* True while there is no usable anchor but one is worth waiting for. */
bool clock_sync_is_coming(const ClockSync *clock_sync);

/* The host time at which `event` fired. False if it has not, or there is no usable anchor. */
bool clock_sync_to_host(const ClockSync *clock_sync, CUevent event, int64_t *host_ns);
