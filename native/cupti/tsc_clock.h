/* The host clock, as CUPTI is given it. */
#pragma once
#include <stdint.h>

/* Within about 0.1 µs of now_ns(), and never less than this thread's previous reading. */
uint64_t tsc_now_ns(void);
