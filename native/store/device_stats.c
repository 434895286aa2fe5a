#include "store/device_stats.h"

#include <pthread.h>

#include "base/numbers.h"

/* Later samples weigh more. After this many, the mix is never worse than 890 of equal weight, which
 * put a busy share within 0.03. */
enum { AMPLE_SAMPLES = 2000 };
/* The marker finds the kernels between two long copies only if it meets the first. So long stalls
 * keep a region closely watched, unless they are as rare as those that a busy host causes. */
enum { SAMPLES_A_STALL = 100 };
/* The marker takes 5 µs to look, so it says next to nothing of a call under twice that. A region is
 * brief after this many such calls. A longer call takes back as many as would fit in it, and may
 * leave a debt of up to a second's worth. */
enum { BRIEF_NS = 10000, BRIEF_CALLS = 256, GREATEST_DEBT = 100000 };

/* The resolver takes it for each call, so it has a cache line to itself. */
static struct {
    _Alignas(LINE_BYTES) pthread_mutex_t mutex; /* also guards the two below */
} lock = {PTHREAD_MUTEX_INITIALIZER};
static uint64_t generation;
static Thresholds limits;

void evidence_lock(void) {
    pthread_mutex_lock(&lock.mutex);
}

void evidence_unlock(void) {
    pthread_mutex_unlock(&lock.mutex);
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

bool evidence_wants_samples(const Figures *figures) {
    return figures->samples < AMPLE_SAMPLES && figures->brevity < BRIEF_CALLS;
}

/* Verdicts leave the first call out. */
static void count_samples(Figures *figures, bool first, Tally tally) {
    int64_t gained = first || figures->samples >= AMPLE_SAMPLES ? 0 : tally.samples;
    if (gained || tally.long_stalls)
        figures->samples = most(0, least(AMPLE_SAMPLES, figures->samples + gained -
                                                            SAMPLES_A_STALL * tally.long_stalls));
}

static void count_brevity(Figures *figures, double weight_ns) {
    double brevity = figures->brevity + (weight_ns < BRIEF_NS ? 1 : -weight_ns / BRIEF_NS);
    atomic_store_explicit(&figures->brevity, most(-GREATEST_DEBT, least(2 * BRIEF_CALLS, brevity)),
                          memory_order_relaxed);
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
    double ready = queued + device, weight = most(host, device);
    if (exit->flops >= 0 || exit->bytes >= 0) {
        double *resolved = figures_table(figures, TABLE_RESOLVED);
        add_work(resolved + RESOLVED_FLOPS, exit->flops, most(host, ready), device);
        add_work(resolved + RESOLVED_BYTES, exit->bytes, most(host, ready), device);
    }
    count_samples(figures, exit->first, tally);
    if (!exit->first)
        count_brevity(figures, weight);
    if (exit->mute)
        return;

    int class = exit->shared ? CLASS_SHARED
                : placed     ? classify(host, device, queued)
                             : CLASS_UNPLACED;
    double *sums =
        figures_table(figures, (exit->first ? TABLE_FIRST_EVIDENCE : TABLE_EVIDENCE) + class);
    double many = exit->stands_for;
    sums[EVIDENCE_CHOSEN] += 1;
    sums[EVIDENCE_VARIANCE] += many * (many - 1) * weight * weight;
    sums[EVIDENCE_CALLS] += many;
    sums[EVIDENCE_WEIGHT_NS] += many * weight;
    sums[EVIDENCE_HOST_NS] += many * host;
    sums[EVIDENCE_DEVICE_NS] += many * device;
    sums[EVIDENCE_QUEUED_NS] += many * queued;
    sums[EVIDENCE_HIDDEN_NS] += many * least(queued, host);
    sums[EVIDENCE_UNREPORTED_NS] += many * most(0, least(device, ready - host));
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
