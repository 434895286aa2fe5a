#include "core/call_entry.h"

#include "base/clock.h"
#include "generated/thresholds.h"
#include "core/call_log.h"
#include "core/host_lock.h"
#include "core/host_stats.h"
#include "core/notices.h"
#include "core/quick_calls.h"
#include "core/store_file.h"
#include "listener/listener.h"

/* One call in this many also times the recorder itself. A prime, so that it fits no loop. */
enum { COST_PERIOD = 31 };

/* The time now if this is such a call, else 0. Threads that race here only shift the period. */
static int64_t begin_cost_sample(void) {
    static atomic_int countdown = 1;
    int left = atomic_load_explicit(&countdown, memory_order_relaxed);
    atomic_store_explicit(&countdown, left ? left - 1 : COST_PERIOD - 1, memory_order_relaxed);
    return left ? 0 : now_ns();
}

static Node *find_node(Recording *recording, const Path *parent, const CallOptions *options,
                       Limit *limit) {
    Site *site = options->site;
    if (!options->key.bytes && site->cached.generation == recording->generation &&
        site->cached.parent == parent)
        return site->cached.node;
    Node *node = tree_find(&recording->tree, parent, options, limit);
    if (node && !options->key.bytes && !*limit) {
        site->cached.generation = recording->generation;
        site->cached.parent = parent;
        site->cached.node = node;
    }
    return node;
}

/* Needs the host lock. The call has one reference. */
static Call *new_call(const CallOptions *options, const Cursor *cursor, uint64_t thread) {
    Recording *recording = current_recording;
    Call *parent = innermost_of_thread(cursor);
    bool nested = can_nest(parent, options->site, thread);
    Limit limit = WITHIN_LIMITS;
    Node *node = recording
                     ? find_node(recording, nested ? parent->node->path : NULL, options, &limit)
                     : NULL;
    Call *call = node ? call_allocate() : NULL;
    if (!call)
        return NULL;
    node_claim(node);
    recording->references++;
    call->recording = recording;
    call->node = node;
    call->parent = call_retain(parent);
    call->thread = thread;
    call->weight = 1;
    call->nested = nested;
    call->recursive = nested && is_inside_itself(node, parent);
    call->number = node->entries;
    call->first = node->entries == 0;
    call->warmup = node->entries++ < options->site->warmup;
    call->limit = limit;
    return call;
}

/* True if `every` wants device time for this new call. It also sets the call's weight. */
static bool choose_for_device_timing(Call *call, const Site *site) {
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

/* A call that was not chosen needs its stream only to tell who shares that stream. Asking the
 * driver and the libraries would be most of its cost, so it is taken to run where this thread's
 * previous call of the region did. Returns false if there is no such call to go by, or if the
 * listener has just heard work go elsewhere. */
static bool reuse_previous_stream(Call *call, const Site *site, int device) {
    const Node *node = call->node;
    if (!node->previous_device || node->previous_thread != call->thread ||
        device != DEVICE_CURRENT || site->has_stream || site->sync || driver_failure() ||
        (call_log_on && !heard_last_launch_on(node->previous_device->context, STREAM_LEGACY)))
        return false;
    call->span.device = node->previous_device;
    return true;
}

/* Keep the stream of a call that is starting, for reuse_previous_stream(). */
static void remember_stream(const Call *call) {
    const Span *span = &call->span;
    if (!call->reused_stream) {
        call->node->previous_device = span->is_current && !span->stream ? span->device : NULL;
        call->node->previous_thread = call->thread;
    }
}

static void count_entry(const Call *call) {
    const Span *span = &call->span;
    double *calls = stats_table(&call->node->stats, TABLE_CALLS);
    calls[CALLS_OPEN] += 1;
    if (span->device && call->nested)
        calls[CALLS_APART] +=
            call->parent->span.device != span->device || call->parent->span.stream != span->stream;
}

/* Needs the host lock. It starts the call's host clock. */
static void open_call(Call *call, const CallOptions *options, Cursor *cursor,
                      uint64_t cupti_stream) {
    cursor_move(cursor, call);
    call->task = cursor->task;
    call->options = options;
    remember_stream(call);
    count_entry(call);
    if (call_log_on)
        call_log_open(call, cursor, cupti_stream);
    else if (call_log_awaits_cuda)
        call_log_add_early(call);
    int64_t now = now_ns();
    if (pauses_renew(now, call->reads_cpu ? FRESH_PAUSES_NS : EXPLAINED_CALL_NS))
        now = now_ns();
    call->pauses = pauses_of_thread()->totals;
    call->entered_ns = now;
    call_run(call, now);
    if (call->cost_ns)
        call->cost_ns = now - call->cost_ns + 1;
}

Call *fht_call_prepare(const CallOptions *options, int device, Cursor *cursor, bool may_start) {
    const Site *site = options->site;
    store_file_attend_if_due();
    int64_t began_ns = begin_cost_sample();
    uint64_t thread = this_thread();
    /* With `every`, the tree first has to say whether the call is worth asking the driver about. */
    bool is_selected = site->every == 1 || device == DEVICE_HOST;
    Span span = {0};
    if (is_selected)
        span_select_device(&span, device, site->stream);
    host_lock();
    Call *call = new_call(options, cursor, thread);
    if (call) {
        call->span = span;
        call->host_only = device == DEVICE_HOST;
        call->cost_ns = call->first || site->sync ? 0 : began_ns;
        call->reads_cpu = call_log_wants_cpu_time(call);
        call->chosen = !call->host_only && choose_for_device_timing(call, site);
        call->reused_stream = !call->chosen && reuse_previous_stream(call, site, device);
    }
    if (call && may_start && is_selected && !span.device && !call->limit && !notices_are_due())
        open_call(call, options, cursor, 0);
    host_unlock();
    if (call && !is_selected && !call->reused_stream)
        span_select_device(&call->span, device, site->stream);
    return call;
}

void fht_call_drain(Call *call) {
    int64_t before = now_ns();
    span_synchronize(&call->span);
    host_lock();
    if (call->nested)
        call->parent->children_ns += now_ns() - before;
    host_unlock();
}

/* A record waits while its stream's queue is full, or another thread's copy holds the stream. */
bool fht_call_may_wait(const Call *call) {
    const Span *span = &call->span;
    return span->device && call->chosen && !call->has_ended_span && !cuda_forbidden &&
           (!listener_rules_out_holds() || span_may_be_full(span, heard_count().launches));
}

void fht_call_begin_span(Call *call) {
    if (!call->span.device)
        return;
    call->span.launches = heard_count().launches;
    call->span.heard = call->chosen ? listener_work_serial() : 0;
    span_begin(&call->span, call->chosen && !call->warmup);
}

void fht_call_start(Call *call, const CallOptions *options, Cursor *cursor) {
    Span *span = &call->span;
    uint64_t cupti_stream = call_log_on ? call_log_stream_of(span) : 0;
    host_lock();
    node_claim(call->node);
    open_call(call, options, cursor, cupti_stream);
    host_unlock();
    if (span->pair)
        span_announce(span, call->entered_ns);
}

void fht_call_drop(Call *call) {
    host_lock();
    node_claim(call->node);
    call->node->entries--;
    call_release(call);
    host_unlock();
}

static void add_given_call(Call *call, const CallOptions *options, int64_t host_ns,
                           int64_t device_ns) {
    int64_t now = now_ns();
    call->options = options;
    call->host_ns = host_ns;
    call->entered_ns = now - host_ns;
    call->thread = 0; /* nobody knows where or when it ran */
    if (call->nested) /* bounded, so that the sum cannot overflow */
        call->parent->children_ns =
            earlier(call->parent->children_ns + earlier(host_ns, INT64_MAX / 4), INT64_MAX / 2);
    recording_add_quick_time(call->recording, 0, now); /* the process has lasted until now */
    host_stats_add(call, device_ns < 0 ? CALLS_NO_DEVICE : TIMED, now, call->recording->latest);
    if (device_ns >= 0 && !call->warmup) {
        EndedCall ended = {0};
        describe_ended_call(&ended, call, now);
        device_stats_add(&ended, device_ns, -1);
    }
}

Limit fht_call_record(const CallOptions *options, const Cursor *cursor, int64_t host_ns,
                      int64_t device_ns) {
    uint64_t thread = this_thread();
    host_lock();
    Call *call = new_call(options, cursor, thread);
    Limit limit = call ? call->limit : WITHIN_LIMITS;
    if (call)
        add_given_call(call, options, host_ns, device_ns);
    call_release(call);
    host_unlock();
    store_file_attend_if_due();
    return limit;
}
