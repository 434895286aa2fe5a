#include "core/host_stats.h"

#include "core/slow_calls.h"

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
    slow_calls_add(call, now);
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
