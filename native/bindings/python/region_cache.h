/* RegionCache: `timed_region` without a Python frame, for a name and options that it has seen
 * before. Any other call goes to the Python function that it stands for. */
#pragma once
#include "bindings/python/compat.h"

extern PyTypeObject RegionCacheType;
