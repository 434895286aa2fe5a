/* Makes this library NVTX's one tool, unless another is. */
#pragma once
#include "base/export.h"
#include "core/options.h"

/* Record ranges with the options of `model`. With NULL, go back to what `run` asked for, if
 * anything. False if this processor has no hooks. */
EXPORTED bool fht_nvtx_switch(const Site *model);
