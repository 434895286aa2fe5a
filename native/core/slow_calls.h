/* Keeps each region's slowest calls, with what held them up, and tells stalls from typical calls.
 * Needs the host lock. */
#pragma once
#include "core/call.h"

/* The call has been halted for good. If it took EXPLAINED_CALL_NS, its thread's CPU time has just
 * been noted. This sets `is_stall`. */
void slow_calls_add(Call *call, int64_t now);
