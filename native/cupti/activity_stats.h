/* Classes a scope's call, and files its figures in the store. Needs no GIL. */
#pragma once
#include "store/device_stats.h"
#include "cupti/call_activity.h"

/* `free_ns` is when the call's stream was done with all that it had been given by `closed`. */
void activity_stats_add_call(CallActivity *activity, const LogEntry *closed, int64_t free_ns,
                             const Thresholds *limits);

/* `beginning` has the process's figures. */
void activity_stats_add_account(const LogEntry *beginning, int account, CallActivity *activity);
