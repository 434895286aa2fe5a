#include "core/cupti_switch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "core/call_log.h"
#include "cupti/library.h"
#include "store/widening.h"

const char *fht_cupti_load(const char *path) {
    return cupti_load(path);
}

/* CUPTI's own clock counts from 1970. */
bool fht_cupti_has_other_client(bool *has_clock) {
    uint64_t theirs = 0;
    bool is_taken = !control_is_running() && cupti_is_taken();
    *has_clock = is_taken && cupti.timestamp(&theirs) == RESULT_OK &&
                 llabs((int64_t)theirs - read_clock(CLOCK_REALTIME)) > 3600 * SECOND;
    return is_taken;
}

int fht_cupti_start(Mode mode, bool for_regions, const Cursor *cursor) {
    if (mode != control_mode)
        call_log_switch(false, cursor);
    int error = control_start(mode);
    if (!error)
        call_log_switch(for_regions, cursor);
    return error;
}

void fht_cupti_stop(bool at_once, const Cursor *cursor) {
    call_log_switch(false, cursor);
    if (at_once)
        control_stop();
    else
        control_drain();
}

CuptiStatus fht_cupti_status(void) {
    return (CuptiStatus){control_mode,         control_is_running(),   call_log_on,
                         cupti_has_subscribed, widening_awaits_work(), control_problem};
}

int64_t fht_cupti_poll(Totals *totals) {
    return control_poll(totals);
}

bool fht_stream_is_idle(CUstream stream) {
    Span span;
    if (stream > STREAM_LEGACY) {
        span_select_device(&span, DEVICE_CURRENT, stream);
        return span_stream_is_idle(&span);
    }
    int count = 0;
    bool is_idle = true;
    cuda.device_count(&count);
    for (int ordinal = 0; ordinal < count && is_idle; ordinal++) {
        span_select_device(&span, ordinal, NULL);
        is_idle = span_stream_is_idle(&span);
    }
    return is_idle;
}
