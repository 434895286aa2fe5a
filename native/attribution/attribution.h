/* Reads a region log and a source's items together, in time order, and attributes each item to the
 * calls that it belongs to. The results go to the Stats that the log names. It reads no clock and
 * no driver. All its state is in an Attribution, which one thread uses at a time. */
#pragma once
#include "attribution/line_accounts.h"
#include "attribution/profile_accounts.h"

/* Sums over all GPU work, in a region or not. */
typedef struct {
    double kernel_ns, other_ns, dropped;
} Totals;

/* Start with zeros. Set `limits`, `is_estimate`, and the first two fields of `threads`. */
typedef struct {
    Thresholds limits;
    Threads threads;
    OpenCalls calls;
    RecentWork recent;
    Lines lines;
    KernelNames names;
    CallActivity accounts[ACCOUNT_COUNT]; /* the process's sums since they were last stored */
    Totals totals;
    SampleLog *samples; /* if there are any */
    uint64_t visits;
    int64_t incomplete_until_ns;
    int64_t unknown_until_ns; /* until when some GPU may have run work of unknown times */
    bool has_unknown_work;    /* that holds for the batch being read */
    bool is_estimate;         /* the source estimates some of its times */
} Attribution;

/* Attribute the batch, and read the log up to the batch's horizon. */
void attribute(Attribution *state, RegionLog *log, const Batch *batch);

/* Drop all calls, all work and the rest of the log. The totals and the names stay. */
void attribution_reset(Attribution *state, RegionLog *log);
