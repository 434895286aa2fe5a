#include "evidence.h"

#include <math.h>
#include <pthread.h>

/* Later samples weigh more. After this many, the mix is never worse than 890 of equal weight, which
 * put a busy share within 0.03. */
enum { AMPLE_SAMPLES = 2000 };
/* The marker finds the kernels between two long copies only if it meets the first. So long stalls
 * keep a region closely watched, unless they are as rare as those that a busy host causes. */
enum { SAMPLES_A_STALL = 100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* also guards the two below */
static uint64_t generation;
static Thresholds limits;

void evidence_lock(void) {
    pthread_mutex_lock(&lock);
}

void evidence_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void evidence_set_thresholds(Thresholds thresholds) {
    evidence_lock();
    limits = thresholds;
    evidence_unlock();
}

Thresholds evidence_thresholds(void) {
    evidence_lock();
    Thresholds copy = limits;
    evidence_unlock();
    return copy;
}

bool evidence_is_current(uint64_t asked) {
    return asked == generation;
}

uint64_t evidence_next_generation(void) {
    evidence_lock();
    uint64_t next = ++generation;
    evidence_unlock();
    return next;
}

static int classify(double host, double device, double queued) {
    double ready = queued + device;
    if (ready >= limits.ratio * host && device >= limits.gap_ns)
        return CLASS_ASYNC;
    if (queued < limits.gap_ns || queued * limits.ratio < host || queued - host > limits.gap_ns)
        return CLASS_REST;
    double drain = limits.drain_gaps * limits.gap_ns + limits.drain_share * host;
    if (host - queued <= drain)
        return CLASS_BACKLOG;
    return ready - host <= limits.gap_ns ? CLASS_BEHIND : CLASS_REST;
}

static void add_work(double *sums, double work, double delivered_ns, double device_ns) {
    if (work >= 0) {
        sums[0] += work;
        sums[1] += delivered_ns;
        sums[2] += device_ns;
    }
}

bool evidence_is_ample(const Figures *figures) {
    return atomic_load_explicit(&figures->samples, memory_order_relaxed) >= AMPLE_SAMPLES;
}

/* Verdicts leave the first call out. */
static void count_samples(Figures *figures, bool first, Tally tally) {
    int64_t gained = first || evidence_is_ample(figures) ? 0 : tally.samples;
    if (gained || tally.long_stalls)
        figures->samples = fmax(0, fmin(AMPLE_SAMPLES, figures->samples + gained -
                                                           SAMPLES_A_STALL * tally.long_stalls));
}

static void file_call(const Exit *exit, int64_t device_ns, int64_t queued_ns, Tally tally) {
    Figures *figures = exit->figures;
    bool placed = queued_ns >= 0;
    CallRecord call = exit->call;
    call.queued_ns = queued_ns;
    call.device_ns = device_ns;
    figures_add_call(figures, SERIES_DEVICE, &call);
    if (placed) {
        figures_add(figures, SERIES_QUEUED, queued_ns);
        figures_add(figures, SERIES_READY, queued_ns + device_ns);
    }
    double host = call.host_ns, device = device_ns, queued = placed ? queued_ns : 0;
    double ready = queued + device;
    if (exit->flops >= 0 || exit->bytes >= 0) {
        double *resolved = figures_table(figures, TABLE_RESOLVED);
        add_work(resolved + RESOLVED_FLOPS, exit->flops, fmax(host, ready), device);
        add_work(resolved + RESOLVED_BYTES, exit->bytes, fmax(host, ready), device);
    }
    count_samples(figures, exit->first, tally);
    if (exit->mute)
        return;

    int class = exit->shared ? CLASS_SHARED
                : placed     ? classify(host, device, queued)
                             : CLASS_UNPLACED;
    double *sums =
        figures_table(figures, (exit->first ? TABLE_FIRST_EVIDENCE : TABLE_EVIDENCE) + class);
    double many = exit->stands_for, weight = fmax(host, device);
    sums[EVIDENCE_CHOSEN] += 1;
    sums[EVIDENCE_VARIANCE] += many * (many - 1) * weight * weight;
    sums[EVIDENCE_CALLS] += many;
    sums[EVIDENCE_WEIGHT_NS] += many * weight;
    sums[EVIDENCE_HOST_NS] += many * host;
    sums[EVIDENCE_DEVICE_NS] += many * device;
    sums[EVIDENCE_QUEUED_NS] += many * queued;
    sums[EVIDENCE_HIDDEN_NS] += many * fmin(queued, host);
    sums[EVIDENCE_UNREPORTED_NS] += many * fmax(0, fmin(device, ready - host));
    sums[EVIDENCE_TRACKING] += many * (ready - host <= limits.gap_ns);
    if (exit->watched && placed) {
        sums[EVIDENCE_WATCHED_NS] += many * device;
        sums[EVIDENCE_SEEN_NS] += many * tally.seen_ns;
        sums[EVIDENCE_BUSY_NS] += many * tally.busy_ns;
        sums[EVIDENCE_STALLED_NS] += many * tally.stalled_ns;
        sums[EVIDENCE_SAMPLES] += tally.samples;
    }
}

void evidence_file(const Exit *exit, int64_t device_ns, int64_t queued_ns, Tally tally) {
    evidence_lock();
    if (evidence_is_current(exit->generation))
        file_call(exit, device_ns, queued_ns, tally);
    evidence_unlock();
}

void evidence_file_error(const Exit *exit) {
    evidence_lock();
    if (evidence_is_current(exit->generation))
        figures_table(exit->figures, TABLE_RESOLVED)[RESOLVED_DEVICE_ERROR] += 1;
    evidence_unlock();
}
