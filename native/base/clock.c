#include "base/clock.h"

int64_t (*virtual_clock)(void), (*virtual_cpu_clock)(void);
