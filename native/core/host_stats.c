#include "core/host_stats.h"

#include "generated/thresholds.h"
#include "listener/call_notes.h"

/* The first calls are often slow, so until this many have ended, the quickest counts as typical. */
enum { SETTLING_CALLS = 5 };

/* The typical time steps toward each call by a sixteenth, and so stays near the median. */
static bool is_rare_outlier(CallTimes *times, int64_t host_ns, int64_t exits) {
    int64_t typical_ns = times->typical_ns;
    if (exits < SETTLING_CALLS) {
        times->typical_ns = exits ? earlier(typical_ns, host_ns) : host_ns;
        return false;
    }
    times->typical_ns += (host_ns > typical_ns ? 1 : -1) * ((typical_ns >> 4) + 1);
    return host_ns - typical_ns > STALL_NS && host_ns > STALL_RATIO * typical_ns &&
           ++times->outliers <= 2 + STALL_SHARE * exits;
}

/* Tell the parent if this region has by now taken more of it than of its other calls. The parent's
 * first call is no guide to the others. */
static void report_to_parent(const Call *call) {
    Call *parent = call->parent;
    CallTimes *times = &call->node->times;
    if (times->parent_entered_ns != parent->entered_ns) {
        times->parent_entered_ns = parent->entered_ns;
        times->in_parent_ns = 0;
    }
    times->in_parent_ns += call->host_ns;
    times->in_later_parents_ns += parent->first ? 0 : call->host_ns;
    if (times->in_parent_ns < EXPLAINED_CALL_NS / 2)
        return;
    int64_t earlier_ns = later(0, times->in_later_parents_ns - times->in_parent_ns);
    int64_t excess_ns = times->in_parent_ns - earlier_ns / later(1, parent->number - 1);
    if (excess_ns > parent->child_excess_ns) {
        parent->child_excess_ns = excess_ns;
        parent->slow_child = call->node->stats.owner;
    }
}

static bool has_pauses(const Call *call, int64_t now) {
    return call->host_ns >= EXPLAINED_CALL_NS && call->host_ns == now - call->entered_ns &&
           call->thread == this_thread();
}

static void add_pauses(SlowRecord *record, const Call *call) {
    Pauses now = pauses_of_thread()->totals;
    now.ns[PAUSE_GC] += pauses_late_collection(call->entered_ns, call->entered_ns + call->host_ns);
    double *calls = stats_table(&call->node->stats, TABLE_CALLS), *sums = calls + CALLS_PAUSED_NS;
    calls[CALLS_EXPLAINED] += 1;
    for (int pause = 0; pause < PAUSE_KINDS; pause++) {
        record->paused_ns[pause] = later(0, now.ns[pause] - call->pauses.ns[pause]);
        sums[pause] += record->paused_ns[pause];
    }
    record->known = device_latest() && !notes_are_taken() ? KNOWN_WITHOUT_CUDA
                    : call->has_awaited                   ? KNOWN_FOR_THREAD
                                                          : KNOWN_ALL;
}

/* Brief calls say nothing for a verdict, so beside those only the collector and compilers make a
 * stall. Where CUDA is not heard, time on the CPU may be a wait that the verdict should speak of.
 */
static bool is_stall(const SlowRecord *record, int64_t typical_ns) {
    const int64_t *paused = record->paused_ns;
    if (2 * (paused[PAUSE_GC] + paused[PAUSE_COMPILE]) >= record->host_ns)
        return true;
    return typical_ns >= DEFAULT_GAP_MS * MILLISECOND &&
           (record->known == KNOWN_ALL || 2 * paused[PAUSE_OFF_CPU] >= record->host_ns);
}

static void keep(Node *node, const SlowRecord *record) {
    int place = top_times_add(&node->times.top, record->host_ns);
    Cell **cell = &node->times.cells[place / SLOW_CALLS_A_CELL];
    *cell = *cell ?: store_new_cell(node->stats.store, KIND_SLOW, node->stats.owner, 0, 0);
    (*cell)->slow[place % SLOW_CALLS_A_CELL] = *record;
}

/* Keep the call if it is among its region's slowest, with what held it up, and set `is_stall`. */
static void add_if_slow(Call *call, int64_t now) {
    Node *node = call->node;
    if (call->nested && call->thread && !call->recursive)
        report_to_parent(call);
    if (call->warmup)
        return;
    bool is_outlier = is_rare_outlier(&node->times, call->host_ns, node->exits);
    bool is_kept = top_times_admit(&node->times.top, call->host_ns);
    if (!is_kept && call->host_ns < EXPLAINED_CALL_NS)
        return;
    SlowRecord record = {.owner = node->stats.owner,
                         .child = call->slow_child,
                         .number = call->number,
                         .ended_ns = now + call->recording->to_epoch_ns,
                         .extent_ns = now - call->entered_ns,
                         .host_ns = call->host_ns,
                         .child_ns = call->child_excess_ns};
    if (has_pauses(call, now)) {
        add_pauses(&record, call);
        call->is_stall = is_outlier && is_stall(&record, node->times.typical_ns);
    }
    if (is_kept)
        keep(node, &record);
}

static void add_host_work(double *sums, double work, int64_t host_ns) {
    if (work >= 0) {
        sums[0] += work;
        sums[1] += host_ns;
    }
}

static void add_operands(double *sums, const Operands *operands) {
    sums[OPERANDS_REUSED_CALLS] += operands->reuses_matrix;
    sums[OPERANDS_ADDING_CALLS] += operands->adds_to_result;
}

/* Accurate to 0.01. Calling libm's log2 would touch pages that are usually cold. */
static double rough_log2(uint64_t value) {
    int whole = 63 - __builtin_clzll(value);
    double part = (value << (63 - whole) << 1 >> 11) * 0x1p-53;
    return whole + part + 0.3466 * part * (1 - part);
}

static void describe_call(CallRecord *record, const Call *call, int64_t now) {
    record->owner = call->node->stats.owner;
    record->thread = call->thread;
    record->gpu = record->stream = 0;
    record->failed = call->failed;
    record->ended_ns = now + call->recording->to_epoch_ns;
    record->extent_ns = now - call->entered_ns;
    record->host_ns = call->host_ns;
    record->queued_ns = record->device_ns = -1;
}

void host_stats_add(Call *call, int untimed, int64_t now, Latest *latest) {
    Node *node = call->node;
    Stats *stats = &node->stats;
    const CallOptions *options = call->options;
    const Site *site = options->site;
    int64_t host_ns = call->host_ns;
    double *calls = stats_table(stats, TABLE_CALLS);
    if (call->first) {
        calls[CALLS_FIRST] = 1;
        calls[CALLS_FIRST_NS] = host_ns;
    }
    if (!call->recursive)
        calls[CALLS_OUTERMOST_NS] += host_ns;
    calls[CALLS_DECLARED] += site->declared || options->flops >= 0 || options->bytes >= 0;
    add_if_slow(call, now);
    if (call->warmup) {
        calls[CALLS_WARMUP] += 1;
        return;
    }
    CallRecord record;
    describe_call(&record, call, now);
    stats_add_call(stats, SERIES_HOST, &record, latest);
    if (site->interval_ns)
        stats_add_corrected(stats, host_ns, site->interval_ns);
    if (call->overlapped || call->children_ns > host_ns)
        calls[CALLS_OVERLAPPED] += 1;
    else
        calls[CALLS_SELF_NS] += host_ns - call->children_ns;
    if (untimed != TIMED)
        calls[untimed] += 1;
    if (untimed == CALLS_NO_DEVICE && !call->failed) {
        add_host_work(calls + CALLS_FLOPS, options->flops, host_ns);
        add_host_work(calls + CALLS_BYTES, options->bytes, host_ns);
    }
    if (options->operands && !call->limit)
        add_operands(stats_table(stats, TABLE_READBACK), options->operands);
    int epoch = 63 - __builtin_clzll(++node->exits);
    if (epoch >= WORDS)
        epoch = WORDS - 1;
    stats_table(stats, TABLE_EPOCH_CALLS)[epoch] += 1;
    stats_table(stats, TABLE_EPOCH_LOGS)[epoch] += rough_log2(host_ns + 1ULL);
}

void describe_ended_call(EndedCall *ended, const Call *call, int64_t now) {
    ended->stats = &call->node->stats;
    ended->generation = call->recording->generation;
    ended->entered_ns = call->entered_ns;
    ended->thread_id = call->thread ? thread_id_of(call->thread) : 0;
    describe_call(&ended->call, call, now);
    ended->flops = call->failed ? -1 : call->options->flops;
    ended->bytes = call->failed ? -1 : call->options->bytes;
    ended->weight = call->weight;
    ended->first = call->first;
    ended->shared = call->shared;
    ended->unclassified = call->is_stall || is_unclassified(call, now);
    ended->is_widened = ended->had_no_device = false;
    ended->widening = NULL;
}
