/* Mode `exact`'s evidence: CUPTI's activity records of every kernel, copy and memset. */
#pragma once
#include "cupti/source.h"

extern const Source exact_source;
