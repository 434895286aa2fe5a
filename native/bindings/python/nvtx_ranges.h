/* Python's side of NVTX ranges. core/process.h describes these, as members of Interpreter. */
#pragma once
#include "core/call.h"

/* Call it once there are callbacks. -1 with an exception. */
int nvtx_ranges_connect(void);

bool nvtx_range_can_run(void);
Call *nvtx_range_enter(const CallOptions *options);
void nvtx_range_leave(Call *call);
void *nvtx_range_held_by(Call *call);
void nvtx_range_release_later(void *object);
