#include "store/pauses.h"

#include <stdatomic.h>

#include "base/thresholds.h"

static _Atomic int64_t collecting_ns;
static _Thread_local struct {
    Pauses totals;
    int64_t cpu_read_ns;
} own;

void fht_pauses_add(enum Pause pause, int64_t ns) {
    if (pause == PAUSE_GC)
        collecting_ns += ns;
    else
        own.totals.ns[pause] += ns;
}

bool pauses_are_stale(int64_t now) {
    return (uint64_t)(now - own.cpu_read_ns) > (uint64_t)EXPLAINED_CALL_NS;
}

void pauses_note_cpu_time(int64_t now, int64_t cpu_ns) {
    own.cpu_read_ns = now;
    own.totals.ns[PAUSE_OFF_CPU] = now - cpu_ns;
}

Pauses pauses_so_far(void) {
    Pauses totals = own.totals;
    totals.ns[PAUSE_GC] = collecting_ns;
    return totals;
}
