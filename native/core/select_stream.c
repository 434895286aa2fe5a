/* Whether a call is timed on a device, on which stream, and how closely it is watched. */
#include "bindings/python/objects.h"

#include "base/clock.h"
#include "base/thresholds.h"
#include "core/exact_mode.h"

/* One call has ample samples of its own after this long. */
#define DENSE_SAMPLING_NS (2 * SECOND)

int select_stream(Call *call, Span *span, const Site *site, int device) {
    span_select_device(span, device, site->stream);
    span->stream = site->stream;
    if (hooks_tell_news(span->device) < 0)
        return -1;
    if (unlikely(!span->device || site->has_stream))
        return 0;
    int status = streams_current(span->device->ordinal, &span->stream, &call->stream_owner);
    span->tentative &= !span->stream; /* a thread that has chosen a stream does use CUDA */
    return status;
}

/* Whether `every` wants device time for a call that has yet to take its number. */
static bool choose(Call *call, const Site *site) {
    Node *node = call->node;
    if (likely(site->every == 1))
        return true;
    double chance = site->every ? 1.0 / site->every : budget_chance(&node->rate, now_ns());
    bool is_early = site->every ? !node->entries : node->entries - site->warmup < FIRST_TIMED_CALLS;
    if (is_early || chance >= 1)
        return true;
    if (!budget_draw(chance))
        return false;
    call->weight = 1 / chance;
    return true;
}

/* A call that is passed over needs its stream only to tell who shares it. Asking the driver and the
 * libraries is most of its cost, so it is taken to be where this thread's previous one was. */
static bool reuse_previous_stream(Call *call, const Site *site, int device) {
    const Node *node = call->node;
    if (!node->device || node->thread != call->thread || device != DEVICE_CURRENT ||
        site->has_stream || site->sync || exact_on || driver_failure())
        return false;
    call->span = (Span){.device = node->device};
    return true;
}

int select_stream_at_entry(Call *call, const Site *site, int device, bool *chosen) {
    Span *span = &call->span;
    *chosen = device != DEVICE_HOST && choose(call, site);
    if (unlikely(!*chosen) && reuse_previous_stream(call, site, device))
        return 0;
    if (select_stream(call, span, site, device) < 0)
        return -1;
    call->node->device = span->is_current && !span->stream ? span->device : NULL;
    call->node->thread = call->thread;
    return 0;
}

int64_t dense_sampling_until(const Call *call) {
    return device_stats_wants_samples(&call->node->stats) ? call->entered_ns + DENSE_SAMPLING_NS
                                                          : 0;
}
