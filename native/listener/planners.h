/* Hooks the functions in which cuDNN and cuFFT plan or tune for a new shape. They have no Python
 * frame that would tell a sample so. */
#pragma once
#include "base/export.h"

/* For the calls from the loaded binaries whose paths match this pattern. */
EXPORTED void fht_planners_hook(const char *binaries);
