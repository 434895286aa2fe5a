#include "core/select_stream.h"

#include "base/clock.h"
#include "base/thresholds.h"
#include "core/call_log.h"

/* One call has ample samples of its own after this long. */
#define DENSE_SAMPLING_NS (2 * SECOND)

bool choose_for_device_timing(Call *call, const Site *site) {
    Node *node = call->node;
    if (site->every == 1)
        return true;
    double chance = site->every ? 1.0 / site->every : budget_chance(&node->rate, now_ns());
    bool is_early = site->every ? call->first : node->entries - site->warmup <= FIRST_TIMED_CALLS;
    if (is_early || chance >= 1)
        return true;
    if (!budget_draw(chance))
        return false;
    call->weight = 1 / chance;
    return true;
}

bool reuse_previous_stream(Call *call, const Site *site, int device) {
    const Node *node = call->node;
    if (!node->previous_device || node->previous_thread != call->thread ||
        device != DEVICE_CURRENT || site->has_stream || site->sync || call_log_on ||
        driver_failure())
        return false;
    call->span.device = node->previous_device;
    return true;
}

void remember_stream(const Call *call) {
    const Span *span = &call->span;
    if (!call->reused_stream) {
        call->node->previous_device = span->is_current && !span->stream ? span->device : NULL;
        call->node->previous_thread = call->thread;
    }
}

int64_t dense_sampling_until(const Call *call, int64_t now) {
    return device_stats_wants_samples(&call->node->stats) ? now + DENSE_SAMPLING_NS : 0;
}
