#include "store/pauses.h"

#include "base/clock.h"

/* A thread may wait this long for the GIL after a collection, and then has its call to finish. */
#define RESUMING_NS (10 * MILLISECOND)
/* The young generation is collected all the time, and would hide the collection that mattered. */
#define LONG_COLLECTION_NS MILLISECOND

static struct {
    _Atomic int64_t start_ns, end_ns;
    const void *_Atomic thread;
} collection;
static _Thread_local ThreadPauses own;

const ThreadPauses *pauses_of_thread(void) {
    return &own;
}

void fht_pauses_add(enum Pause pause, int64_t ns) {
    own.totals.ns[pause] += ns;
    if (pause == PAUSE_GC && ns >= LONG_COLLECTION_NS) {
        int64_t now = now_ns();
        collection.thread = &own;
        collection.start_ns = now - ns;
        collection.end_ns = now;
    }
}

bool pauses_renew(int64_t now, int64_t oldest_ns) {
    if ((uint64_t)(now - own.cpu_read_ns) <= (uint64_t)oldest_ns)
        return false;
    own.cpu_read_ns = now;
    own.totals.ns[PAUSE_OFF_CPU] = now - thread_cpu_ns();
    return true;
}

int64_t pauses_late_collection(int64_t entered_ns, int64_t exited_ns) {
    int64_t end_ns = collection.end_ns;
    if (collection.thread == &own || end_ns > exited_ns || exited_ns - end_ns > RESUMING_NS)
        return 0;
    return later(0, end_ns - later(entered_ns, collection.start_ns));
}
