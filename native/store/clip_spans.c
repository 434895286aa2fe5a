#include "store/clip_spans.h"

#include "base/clock.h"
#include "base/numbers.h"

enum { LANES = 251 };

typedef struct {
    Stretch stretch;
    int64_t grain_ns;
    SpanRecord *spans, *latest[LANES];
    uint32_t count, most; /* the count goes on beyond the most */
} Gathering;

static bool is_work(const SpanRecord *span) {
    return span->kind >= SPAN_KERNEL && span->kind != SPAN_UNKNOWN;
}

static bool is_own(const Stretch *stretch, const SpanRecord *span) {
    return is_work(span) && stretch->from_ns <= span->moment_ns &&
           span->moment_ns <= stretch->own_until_ns;
}

static void extend(const SpanRecord *span, void *argument) {
    Stretch *stretch = argument;
    if (is_own(stretch, span))
        stretch->until_ns = later(stretch->until_ns, span->end_ns);
}

int64_t clip_spans_end_of_work(Stretch stretch) {
    spans_visit(stretch.from_ns, extend, &stretch);
    return stretch.until_ns;
}

static uint64_t lane_of(const Stretch *stretch, const SpanRecord *span) {
    uint64_t lane = (uint64_t)span->stream << 32 | span->device << 16 | span->doing << 8;
    return lane | span->kind << 1 | is_own(stretch, span);
}

static void join(SpanRecord *whole, const SpanRecord *next) {
    double filled_ns = whole->filled * (whole->end_ns - whole->start_ns);
    whole->end_ns = later(whole->end_ns, next->end_ns);
    filled_ns += next->end_ns - next->start_ns;
    whole->filled = least(1, filled_ns / later(1, whole->end_ns - whole->start_ns));
    whole->count += whole->count < UINT16_MAX;
    whole->place = whole->place == next->place ? whole->place : 0;
    whole->detail = whole->detail == next->detail ? whole->detail : 0;
}

/* Work that is launched in the stretch is kept even if it runs later: it shows the launch. */
static void gather(const SpanRecord *span, void *argument) {
    Gathering *all = argument;
    const Stretch *stretch = &all->stretch;
    if ((is_work(span) ? earlier(span->moment_ns, span->start_ns) : span->start_ns) >=
            stretch->until_ns ||
        (span->kind < SPAN_KERNEL && span->thread != stretch->thread) ||
        (span->kind == SPAN_CALL && span->end_ns - span->start_ns < all->grain_ns))
        return;
    uint64_t lane = lane_of(stretch, span);
    SpanRecord **latest = &all->latest[lane % LANES];
    if (*latest && span->kind != SPAN_CALL && lane_of(stretch, *latest) == lane &&
        span->start_ns >= (*latest)->start_ns &&
        span->end_ns - (*latest)->start_ns < all->grain_ns) {
        join(*latest, span);
    } else if (all->count++ < all->most) {
        *(*latest = &all->spans[all->count - 1]) = *span;
        (*latest)->count = 1;
        (*latest)->filled = span->filled ?: 1;
    }
}

/* A clip that fits at no grain is empty, and so is not kept. */
ClipHead clip_spans_gather(Stretch stretch, SpanRecord *spans, uint32_t most) {
    int64_t length_ns = stretch.until_ns - stretch.from_ns;
    for (int64_t grain_ns = 0; grain_ns < length_ns;
         grain_ns = later(2 * grain_ns, 1 + length_ns / most)) {
        Gathering all = {stretch, grain_ns, spans, .most = most};
        int64_t known_from_ns = spans_visit(stretch.from_ns, gather, &all);
        if (all.count <= most)
            return (ClipHead){.from_ns = later(stretch.from_ns, known_from_ns),
                              .until_ns = stretch.until_ns,
                              .grain_ns = grain_ns,
                              .thread = stretch.thread,
                              .spans = all.count};
    }
    return (ClipHead){0};
}
