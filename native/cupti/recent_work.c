#include "cupti/recent_work.h"

#include <string.h>

enum { RECENT_WORK = 8192, STREAMS = 1021 };

static struct {
    int64_t start_ns, end_ns;
    int64_t latest_ns; /* the greatest end up to this entry, which ends a search backwards */
    Claim claim;       /* its scopes are owned */
} recent[RECENT_WORK];
static uint64_t count;

static struct {
    uint64_t stream;
    int64_t free_ns;
} streams[STREAMS];

int64_t queues_free_at(uint64_t stream) {
    return streams[stream % STREAMS].stream == stream ? streams[stream % STREAMS].free_ns : 0;
}

void queues_add(const Item *work, Claim claim) {
    streams[work->stream % STREAMS].free_ns = later(work->end_ns, queues_free_at(work->stream));
    streams[work->stream % STREAMS].stream = work->stream;
    int64_t latest_ns = count ? recent[(count - 1) % RECENT_WORK].latest_ns : 0;
    __auto_type entry = &recent[count++ % RECENT_WORK];
    entry->start_ns = work->start_ns;
    entry->end_ns = work->end_ns;
    entry->latest_ns = later(latest_ns, work->end_ns);
    entry->claim.outside = claim.outside;
    scope_point(&entry->claim.own, claim.own);
    scope_point(&entry->claim.lender, claim.lender);
}

static bool is_region_around(uint32_t region, const Scope *scope) {
    while (scope && scope->opened.owner != region)
        scope = scope->parent;
    return scope != NULL;
}

/* The outermost region that launched the work and is not also around the waiting call: "forward",
 * and not one of its hundred layers. */
static uint32_t blamed_region(Claim claim, const Scope *waiter) {
    const Scope *scope = claim.lender ? claim.lender : claim.own;
    if (!scope)
        return claim.outside ? WAITED_OUTSIDE : WAITED_UNKNOWN;
    while (scope->parent && !is_region_around(scope->parent->opened.owner, waiter))
        scope = scope->parent;
    return scope->opened.owner;
}

/* The wait is the others' until their last work in it ends, but for the time in which the call's
 * own work ran too. That is shared out among them by how long each ran. */
void queues_charge_wait(Scope *scope, int64_t start_ns, int64_t end_ns) {
    static Scope others; /* only for its shares */
    int64_t until_ns = start_ns, ran_ns = 0;
    others.shares[RANKING_WAITED].count = 0;
    for (uint64_t back = 1; back <= count && back <= RECENT_WORK; back++) {
        __auto_type entry = &recent[(count - back) % RECENT_WORK];
        if (entry->latest_ns <= start_ns)
            break;
        int64_t ns = earlier(end_ns, entry->end_ns) - later(start_ns, entry->start_ns);
        if (ns <= 0 || scope_is_within(entry->claim.own, scope) ||
            scope_is_within(entry->claim.lender, scope))
            continue;
        until_ns = later(until_ns, earlier(end_ns, entry->end_ns));
        ran_ns += ns;
        scope_add_share(&others, RANKING_WAITED, blamed_region(entry->claim, scope), 1, ns);
    }
    double waited = until_ns - start_ns - intervals_within(&scope->busy, start_ns, until_ns);
    scope->sums[ACTIVITY_BACKLOG_NS] += waited;
    for (int index = 0; waited > 0 && index < others.shares[RANKING_WAITED].count; index++) {
        Share share = others.shares[RANKING_WAITED].entries[index];
        scope_add_share(scope, RANKING_WAITED, share.number, 1, waited * share.ns / ran_ns);
    }
}

void queues_reset(void) {
    for (uint64_t index = 0; index < count && index < RECENT_WORK; index++) {
        scope_point(&recent[index].claim.own, NULL);
        scope_point(&recent[index].claim.lender, NULL);
    }
    count = 0;
    memset(streams, 0, sizeof streams);
}
