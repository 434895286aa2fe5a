/* Tells from its use of the processor whether the program is asleep. For the resolver's thread. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t since_ns, checked_ns;
    int64_t process_ns, callers_ns; /* processor time at that check */
} IdleCheck;

/* Whether it has slept since the previous check. If not, `since_ns` becomes now. */
bool program_stayed_idle(IdleCheck *idle_check);
