/* Detects from its CPU time whether the program is asleep, so that the read-back thread can sleep
 * too. Only that thread uses this module. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t since_ns, checked_ns;
    int64_t process_ns, callers_ns; /* CPU time at `checked_ns` */
} IdleCheck;

/* Whether the program has slept since the previous check. If not, `since_ns` is set to the current
 * time. */
bool program_stayed_idle(IdleCheck *idle_check);
