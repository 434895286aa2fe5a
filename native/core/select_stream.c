/* Whether a call is timed on a device, on which stream, and how closely it is watched. */
#include "bindings/python/objects.h"

#include "base/clock.h"
#include "core/exact_mode.h"

/* One call has ample samples of its own after this long. */
#define CLOSE_WATCH_NS (2 * SECOND)

int aim(Call *call, Span *span, const Site *site, int device) {
    span_aim(span, device, site->stream);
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
    double chance = site->every ? 1.0 / site->every : budget_chance(&node->pace, now_ns());
    bool is_early =
        site->every ? !node->entries : node->entries - site->warmup < budget.first_calls;
    if (is_early || chance >= 1)
        return true;
    if (!budget_draw(chance))
        return false;
    call->stands_for = 1 / chance;
    return true;
}

/* A call that is passed over needs its stream only to tell who shares it. Asking the driver and the
 * libraries is most of its cost, so it is taken to be where this thread's previous one was. */
static bool aim_as_before(Call *call, const Site *site, int device) {
    const Node *node = call->node;
    if (!node->device || node->thread != call->thread || device != DEVICE_CURRENT ||
        site->has_stream || site->sync || exact_on || driver_failure())
        return false;
    call->span = (Span){.device = node->device};
    return true;
}

int aim_at_entry(Call *call, const Site *site, int device, bool *chosen) {
    Span *span = &call->span;
    *chosen = device != DEVICE_HOST && choose(call, site);
    if (unlikely(!*chosen) && aim_as_before(call, site, device))
        return 0;
    if (aim(call, span, site, device) < 0)
        return -1;
    call->node->device = span->is_current && !span->stream ? span->device : NULL;
    call->node->thread = call->thread;
    return 0;
}

int64_t aim_close_watch(const Call *call) {
    return evidence_wants_samples(&call->node->figures) ? call->entered_ns + CLOSE_WATCH_NS : 0;
}
