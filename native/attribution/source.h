/* A source of evidence about the GPU's work, which control.c runs and attribution.c reads. Its
 * functions are called with the lock in control.c, and in relaxed capture mode. */
#pragma once
#include "attribution/items.h"

typedef struct {
    /* If any. Returns 0 or CUPTI's error. It makes no driver call: CUDA may be starting. */
    int (*start)(void);
    /* Set the next batch. Returns NULL, or why the source is lost and has no more. */
    const char *(*take)(Batch *batch);
    /* Stop, and give all that is left. */
    Batch (*stop)(void);
    /* Let go of what it holds, after a stop or a loss. */
    void (*release)(void);
} Source;
