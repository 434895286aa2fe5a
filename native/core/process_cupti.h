/* Modes `auto` and `exact` in a process with no interpreter. recording/cupti_modes.py has the rest.
 */
#pragma once

/* Have CUPTI start with CUDA, if `mode` needs it. */
void process_cupti_begin(const char *mode);

/* The mode that is really in use, and why it is not the wanted one, or NULL. */
const char *process_cupti_outcome(const char *wanted, const char **reason);
