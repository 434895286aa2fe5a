/* The latest spans: what the threads and the GPUs did, and when. They are in a ring in memory, from
 * which clips.c copies the few stretches that are kept. Times are on our clock. Any thread may call
 * these functions. Their lock is innermost. */
#pragma once
#include "store/store.h"

enum { RING_SPANS = 1 << 16 };

void spans_add(const SpanRecord *spans, int count);

/* How many have been added. */
uint64_t spans_added(void);

void spans_forget(void);

/* Call `visit` for those that end after `from_ns`, in the order of adding.
 * Returns the time from which none has been overwritten. */
int64_t spans_visit(int64_t from_ns, void (*visit)(const SpanRecord *, void *), void *argument);
