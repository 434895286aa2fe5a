/* Gives the timelines the host's CUDA calls and the GPU's work, as spans. These functions need the
 * lock in control.c. */
#pragma once
#include "attribution/items.h"

/* All work is heard from now on. */
void item_spans_begin(bool is_estimate);

/* It also cuts the clips that the batch completes. */
void item_spans_add(const Batch *batch);
