/* Switches CUPTI on and off, and runs the thread that folds its records. None of this needs the
 * GIL, and all but `control_state` may wait for a turn of that thread. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "cupti/attribution.h"

typedef enum {
    TRACE_OFF,
    TRACE_ON,
    TRACE_DRAINING, /* it goes off once the work launched so far has been folded */
    TRACE_LOST,     /* another client has taken CUPTI over */
} TraceState;

extern _Atomic TraceState control_state;

static inline bool control_is_running(void) {
    return control_state == TRACE_ON || control_state == TRACE_DRAINING;
}

/* Returns 0 or CUPTI's error. */
int control_start(void);

void control_drain(void);

/* Stop now. Calls whose work has not finished leave no figures. */
void control_stop(void);

/* Fold what has finished. Returns the time before which all has been folded. */
int64_t control_poll(Totals *totals);

/* Returns whether CUPTI had ever been started. */
bool control_after_fork_in_child(void);
