/* Picks a clip's spans out of the latest ones, and makes them fit. */
#pragma once
#include "store/spans.h"

typedef struct {
    uint32_t thread;
    int64_t from_ns, until_ns;
    int64_t own_until_ns; /* work that was launched from `from_ns` until then is its own */
} Stretch;

/* When the stretch and its own work have both ended. */
int64_t clip_spans_end_of_work(Stretch stretch);

/* Fill `spans` with the thread's and the GPUs'. The result has the stretch as far as it is still
 * known, its grain, and the number of spans. */
ClipHead clip_spans_gather(Stretch stretch, SpanRecord *spans, uint32_t most);
