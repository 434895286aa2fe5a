#include "store/device_stats.h"

#include <pthread.h>

#include "base/numbers.h"
#include "generated/thresholds.h"
#include "store/step_choice.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* also guards the two below */
static uint64_t generation;
static Thresholds limits;

void device_stats_lock(void) {
    pthread_mutex_lock(&lock);
}

void device_stats_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void device_stats_set_thresholds(Thresholds thresholds) {
    device_stats_lock();
    limits = thresholds;
    device_stats_unlock();
}

Thresholds device_stats_thresholds(void) {
    device_stats_lock();
    Thresholds copy = limits;
    device_stats_unlock();
    return copy;
}

bool device_stats_is_current(uint64_t asked) {
    return asked == generation;
}

uint64_t device_stats_next_generation(void) {
    device_stats_lock();
    uint64_t next = ++generation;
    device_stats_unlock();
    return next;
}

static int classify(double host, double device, double queued) {
    double ready = queued + device;
    if (ready >= limits.ratio * host && device >= limits.gap_ns)
        return CLASS_ASYNC;
    if (queued < limits.gap_ns || queued * limits.ratio < host || queued - host > limits.gap_ns)
        return CLASS_REST;
    double drain = DRAIN_GAPS * limits.gap_ns + DRAIN_SHARE * host;
    if (host - queued <= drain)
        return CLASS_BACKLOG;
    return ready - host <= limits.gap_ns ? CLASS_BEHIND : CLASS_REST;
}

static void add_work(double *sums, double weight, double work, double delivered_ns,
                     double device_ns) {
    if (work >= 0) {
        sums[0] += weight * work;
        sums[1] += weight * delivered_ns;
        sums[2] += weight * device_ns;
    }
}

static void add_call(const EndedCall *ended, int64_t device_ns, int64_t queued_ns) {
    Stats *stats = ended->stats;
    bool placed = queued_ns >= 0;
    CallRecord call = ended->call;
    call.queued_ns = queued_ns;
    call.device_ns = device_ns;
    stats_add_call(stats, SERIES_DEVICE, &call, &stats->latest[SERIES_DEVICE]);
    if (placed) {
        stats_add(stats, SERIES_QUEUED, queued_ns);
        stats_add(stats, SERIES_READY, queued_ns + device_ns);
    }
    if (device_ns > call.host_ns && ended->thread_id && !ended->first)
        steps_note_device_time(stats, ended->thread_id, ended->entered_ns,
                               ended->entered_ns + call.extent_ns, device_ns);
    double host = call.host_ns, device = device_ns, queued = placed ? queued_ns : 0;
    double ready = queued + device, longer_ns = most(host, device);
    if (ended->flops >= 0 || ended->bytes >= 0) {
        double *readback = stats_table(stats, TABLE_READBACK);
        add_work(readback + READBACK_FLOPS, ended->weight, ended->flops, most(host, ready), device);
        add_work(readback + READBACK_BYTES, ended->weight, ended->bytes, most(host, ready), device);
    }
    if (ended->is_widened) {
        stats_table(stats, TABLE_READBACK)[READBACK_WIDENED] += 1;
        stats_table(stats, TABLE_READBACK)[READBACK_FOUND_DEVICE] += ended->had_no_device;
    }
    if (ended->unclassified)
        return;

    int class = ended->shared ? CLASS_SHARED
                : placed      ? classify(host, device, queued)
                              : CLASS_UNPLACED;
    double *sums =
        stats_table(stats, (ended->first ? FIRST_EVIDENCE_TABLES : LATER_EVIDENCE_TABLES)[class]);
    double weight = ended->weight;
    sums[EVIDENCE_CHOSEN] += 1;
    sums[EVIDENCE_VARIANCE] += weight * (weight - 1) * longer_ns * longer_ns;
    sums[EVIDENCE_CALLS] += weight;
    sums[EVIDENCE_WEIGHT_NS] += weight * longer_ns;
    sums[EVIDENCE_HOST_NS] += weight * host;
    sums[EVIDENCE_DEVICE_NS] += weight * device;
    sums[EVIDENCE_QUEUED_NS] += weight * queued;
    sums[EVIDENCE_HIDDEN_NS] += weight * least(queued, host);
    sums[EVIDENCE_UNREPORTED_NS] += weight * most(0, least(device, ready - host));
    sums[EVIDENCE_TRACKING] += weight * (ready - host <= limits.gap_ns);
}

void device_stats_add(const EndedCall *ended, int64_t device_ns, int64_t queued_ns) {
    device_stats_lock();
    if (device_stats_is_current(ended->generation))
        add_call(ended, device_ns, queued_ns);
    device_stats_unlock();
}

void device_stats_add_untimed(const EndedCall *ended, int reason) {
    device_stats_lock();
    if (device_stats_is_current(ended->generation))
        stats_table(ended->stats, TABLE_READBACK)[reason] += 1;
    device_stats_unlock();
}
