#include "store/spans.h"

#include "base/locks.h"

/* The ring is overwritten, and read, a block at a time. */
enum { BLOCK_SPANS = 128, BLOCKS = RING_SPANS / BLOCK_SPANS };

FORK_SAFE_LOCK(SpinLock, lock);
static SpanRecord ring[RING_SPANS];
static int64_t block_ends_ns[BLOCKS], lost_until_ns;
static _Atomic uint64_t added;

void spans_add(const SpanRecord *spans, int count) {
    spin_lock(&lock);
    uint64_t next = added;
    for (const SpanRecord *span = spans; span < spans + count; span++, next++) {
        int64_t *end_ns = &block_ends_ns[next / BLOCK_SPANS % BLOCKS];
        if (next % BLOCK_SPANS == 0) {
            lost_until_ns = later(lost_until_ns, next < RING_SPANS ? 0 : *end_ns);
            *end_ns = 0;
        }
        *end_ns = later(*end_ns, span->end_ns);
        ring[next % RING_SPANS] = *span;
    }
    atomic_store_explicit(&added, next, memory_order_relaxed);
    spin_unlock(&lock);
}

uint64_t spans_added(void) {
    return added;
}

void spans_forget(void) {
    spin_lock(&lock);
    added = lost_until_ns = 0;
    spin_unlock(&lock);
}

int64_t spans_visit(int64_t from_ns, void (*visit)(const SpanRecord *, void *), void *argument) {
    uint64_t past = added, last_block = past / BLOCK_SPANS;
    int64_t known_from_ns = 0;
    for (uint64_t block = later(BLOCKS, last_block) - BLOCKS; block <= last_block; block++) {
        SpanRecord copy[BLOCK_SPANS];
        uint64_t first = block * BLOCK_SPANS, count = earlier(BLOCK_SPANS, past - first);
        spin_lock(&lock);
        bool is_lost = added > first + RING_SPANS;
        if (is_lost || !known_from_ns)
            known_from_ns = later(1, lost_until_ns);
        if (is_lost || block_ends_ns[block % BLOCKS] <= from_ns)
            count = 0;
        memcpy(copy, &ring[first % RING_SPANS], count * sizeof *copy);
        spin_unlock(&lock);
        for (const SpanRecord *span = copy; span < copy + count; span++)
            if (span->end_ns > from_ns)
                visit(span, argument);
    }
    return known_from_ns;
}
