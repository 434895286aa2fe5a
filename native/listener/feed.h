/* The process's one Attribution, and all that it needs from the process: the region log, the clock,
 * the settings and the threads' names. These functions need the lock in control.c. */
#pragma once
#include "attribution/attribution.h"

extern Attribution process_attribution;
extern SampleLog process_samples;

/* A source starts. Mode auto's estimates some of its times. */
void feed_begin(bool source_estimates);
void feed_batch(Batch batch);
