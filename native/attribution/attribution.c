#include "attribution/attribution.h"

#include "attribution/activity_stats.h"
#include "attribution/helper_threads.h"

static void add_to_all_around(CallActivity *activity, const Launch *launch, uint64_t visit) {
    for (; activity && activity->visit != visit; activity = activity->parent) {
        activity->visit = visit;
        if (activity->is_open)
            launch_add_to(activity, launch, true);
    }
}

/* A host call without work is a helper's too: it may be its wait. */
static CallActivity *helpers_for(Attribution *state, const Launch *launch) {
    int64_t work_ns = 0;
    for (const Item *work = launch->work; work < launch->past; work++)
        work_ns += item_length(work);
    CallActivity *helped = threads_helped_call(&state->threads, launch->call->thread, work_ns);
    return helped ? helpers_of(helped) : NULL;
}

static void attribute_launch(Attribution *state, const Launch *launch, int64_t now) {
    CallActivity *outside = &state->accounts[ACCOUNT_OUTSIDE];
    uint64_t stream = launch->work < launch->past ? launch->work->stream : 0;
    Owners owners =
        threads_owners(&state->threads, launch->call ? launch->call->thread : 0, stream);
    add_to_all_around(owners.own, launch, ++state->visits);
    add_to_all_around(owners.backward_caller, launch, state->visits);
    launch_add_to(&state->accounts[ACCOUNT_ALL], launch, false);
    if (owners.outside)
        launch_add_to((owners.own = helpers_for(state, launch)) ?: outside, launch, true);
    else if (!owners.own && !owners.backward_caller)
        launch_add_to(&state->accounts[ACCOUNT_UNCLAIMED], launch, false);
    CallActivity *helpers =
        is_lone_hook(owners.own) && !owners.backward_caller ? helpers_for(state, launch) : NULL;
    if (helpers)
        launch_add_to((owners.own = helpers), launch, true);
    lines_add_launch(&state->lines, launch, owners);
    profile_add_launch(&state->names, &state->lines.process, launch, owners);
    gpu_time_add(&state->recent.time, &(Item){launch->graph.start_ns, launch->graph.end_ns,
                                              .kind = WORK_GRAPH, .device = launch->device});
    for (const Item *work = launch->work; work < launch->past; work++) {
        recent_work_add(&state->recent, work, owners);
        *(work->kind == WORK_KERNEL ? &state->totals.kernel_ns : &state->totals.other_ns) +=
            item_length(work);
        state->totals.dropped += !work->end_ns;
        if (!work->end_ns && !state->has_unknown_work) {
            state->has_unknown_work = true;
            state->unknown_until_ns = now;
        }
    }
}

static void store_accounts(Attribution *state) {
    for (int account = 0; account < ACCOUNT_COUNT; account++) {
        CallActivity *activity = &state->accounts[account];
        double *sums = activity->sums;
        sums[ACTIVITY_BUSY_NS] = activity->busy.total_ns;
        sums[ACTIVITY_ESTIMATED] =
            state->is_estimate && (activity->busy.total_ns || sums[ACTIVITY_DROPPED]);
        if (account == ACCOUNT_ALL)
            gpu_time_take(&state->recent.time,
                          state->has_unknown_work ? state->unknown_until_ns : 0,
                          &sums[ACTIVITY_SPAN_NS], &sums[ACTIVITY_BUSY_NS]);
        activity_stats_add(&state->names, &state->lines.process, account, false, activity);
        activity_clear_sums(activity);
    }
}

/* The recent work is kept, so that a wait for work that is still queued is seen as a wait. */
static void begin(Attribution *state, const LogEntry *entry) {
    activity_close_all(&state->calls, &state->accounts[ACCOUNT_OUTSIDE]);
    if (!state->lines.process.awaits_store || !entry->stats) {
        store_accounts(state);
        for (int account = 0; account < ACCOUNT_COUNT; account++)
            activity_clear(&state->accounts[account]);
        state->recent.time.first_ns = 0;
    }
    lines_begin(&state->lines, entry);
    threads_reset(&state->threads, entry->call, entry->other);
}

static void adopt(Attribution *state, CallActivity *activity, uint64_t parent_call) {
    CallActivity *parent = activity_find(&state->calls, parent_call);
    if (activity && !activity_is_within(parent, activity))
        activity_assign(&activity->parent, parent);
}

static void open_call(Attribution *state, const LogEntry *entry) {
    CallActivity *activity = activity_open(&state->calls, entry);
    if (activity) {
        activity->reached_ns =
            later(entry->at_ns, recent_work_stream_free_at(&state->recent, entry->stream));
        activity->earlier_work_ns = state->recent.time.last_ns;
        activity->gpu_busy_ns = gpu_time_busy_before(&state->recent.time, entry->at_ns);
    }
    adopt(state, activity, entry->other);
}

/* The GPU counts as idle only once the program has begun to use it, and only for threads that could
 * have given it work. */
static void add_gpu_idle(Attribution *state, CallActivity *activity, int64_t entered_ns,
                         int64_t host_ns, int64_t busy_ns) {
    int64_t exited_ns = entered_ns + host_ns;
    int64_t watched_ns = exited_ns - later(entered_ns, state->recent.time.first_ns ?: exited_ns);
    if (watched_ns < state->limits.gap_ns || entered_ns <= state->unknown_until_ns ||
        !threads_feeds_gpu(&state->threads, activity->opened.thread))
        return;
    activity->sums[ACTIVITY_WATCHED_NS] = watched_ns;
    activity->sums[ACTIVITY_GPU_IDLE_NS] = later(0, watched_ns - busy_ns);
}

/* Mode auto widens a call only if it has heard work on other streams meanwhile. */
static WorkSpan unknown_work(Attribution *state, const CallActivity *activity) {
    return (WorkSpan){.is_unknown = state->is_estimate || (activity && activity->on_other_streams)};
}

/* Returns the call's work on other streams. */
static WorkSpan store_call(Attribution *state, CallActivity *activity, const LogEntry *closed) {
    int64_t entered_ns = activity->opened.at_ns;
    if (closed->host_ns < 0 || activity->incomplete || entered_ns <= state->incomplete_until_ns)
        return unknown_work(state, activity);
    if (!closed->unclassified) {
        helpers_find_silent_wait(&state->recent, activity, closed);
        add_gpu_idle(state, activity, entered_ns, closed->host_ns,
                     gpu_time_busy_before(&state->recent.time, entered_ns + closed->host_ns) -
                         activity->gpu_busy_ns);
    }
    activity->sums[ACTIVITY_ESTIMATED] = state->is_estimate;
    int64_t free_ns = recent_work_stream_free_at(&state->recent, activity->opened.stream);
    int class = activity_stats_judge(activity, closed, free_ns, &state->limits);
    int table = (closed->first ? FIRST_ACTIVITY_TABLES : LATER_ACTIVITY_TABLES)[class];
    activity_stats_add(&state->names, &activity->opened, table, closed->first, activity);
    WorkSpan work = {activity->first_ns, activity->last_ns, activity->work_stream,
                     activity->on_own_stream};
    return activity->on_other_streams ? work : (WorkSpan){0};
}

static void close_call(Attribution *state, const LogEntry *entry) {
    CallActivity *activity = activity_find(&state->calls, entry->call);
    WorkSpan work = unknown_work(state, NULL);
    if (activity) {
        helpers_settle(&state->lines, activity, entry, &state->accounts[ACCOUNT_OUTSIDE]);
        work = store_call(state, activity, entry);
        activity_close(&state->calls, activity);
    }
    widening_give_work(entry->widening, work);
}

static void store_host_call(Attribution *state, const LogEntry *entry) {
    int64_t entered_ns = entry->at_ns - entry->other, busy_ns;
    if (!state->recent.time.first_ns || entered_ns <= state->incomplete_until_ns ||
        !gpu_time_busy_within(&state->recent.time, entered_ns, entry->at_ns, &busy_ns))
        return;
    CallActivity activity = {.opened = *entry};
    add_gpu_idle(state, &activity, entered_ns, entry->other, busy_ns);
    activity_stats_add(&state->names, entry, LATER_ACTIVITY_TABLES[BOUND_UNCLASSIFIED], false,
                       &activity);
}

static void add_library_wait(Attribution *state, const LogEntry *entry) {
    Item call = {entry->other, entry->at_ns, .notes.source = entry->call, .thread = entry->thread,
                 .device = UNKNOWN_DEVICE};
    Launch wait = launch_at(&state->recent, &call, &call + 1);
    lines_add_library_wait(&state->lines, &wait, entry->has_downloaded,
                           threads_owners(&state->threads, entry->thread, 0));
}

static void follow(Attribution *state, const LogEntry *entry) {
    if (entry->kind == LOG_RESTART) {
        begin(state, entry);
    } else if (entry->kind == LOG_OPEN) {
        open_call(state, entry);
    } else if (entry->kind == LOG_RESUME) {
        adopt(state, activity_find(&state->calls, entry->call), entry->other);
    } else if (entry->kind == LOG_CLOSE) {
        close_call(state, entry);
    } else if (entry->kind == LOG_HOST_CALL) {
        store_host_call(state, entry);
    } else if (entry->kind == LOG_LIBRARY_WAIT) {
        add_library_wait(state, entry);
    } else if (entry->kind == LOG_OVERFLOW ||
               !threads_follow(&state->threads, &state->calls, entry)) {
        threads_reset(&state->threads, IN_UNSEEN_CALL, 0);
        activity_close_all(&state->calls, &state->accounts[ACCOUNT_OUTSIDE]);
    }
}

static void follow_before(Attribution *state, RegionLog *log, int64_t time_ns) {
    for (const LogEntry *entry; (entry = region_log_peek(log)) && entry->at_ns < time_ns;
         log->head++)
        follow(state, entry);
}

void attribute(Attribution *state, RegionLog *log, const Batch *batch) {
    state->lines.gap_ns = state->limits.gap_ns;
    state->lines.is_estimate = state->is_estimate;
    if ((state->has_unknown_work = batch->has_unknown_work || batch->dropped))
        state->unknown_until_ns = earlier(batch->horizon_ns, batch->now_ns);
    if (batch->dropped || batch->is_doubtful) /* records are missing, and could be any call's */
        state->incomplete_until_ns = batch->now_ns;
    for (const Item *item = batch->items, *end = item + batch->count; item < end;) {
        follow_before(state, log, item->at_ns);
        Launch launch = launch_at(&state->recent, item, end);
        attribute_launch(state, &launch, batch->now_ns);
        item = launch.past;
    }
    state->accounts[ACCOUNT_ALL].sums[ACTIVITY_DROPPED] += batch->dropped;
    state->totals.dropped += batch->dropped;
    follow_before(state, log, batch->horizon_ns + (batch->horizon_ns < INT64_MAX));
    if (state->samples)
        profile_watch(state->samples, &state->recent.time, &state->threads,
                      later(state->unknown_until_ns, state->incomplete_until_ns),
                      batch->horizon_ns);
    if (!state->lines.process.awaits_store)
        store_accounts(state);
}

void attribution_reset(Attribution *state, RegionLog *log) {
    for (const LogEntry *entry; (entry = region_log_peek(log)); log->head++)
        if (entry->kind == LOG_CLOSE)
            widening_give_work(entry->widening, unknown_work(state, NULL));
    begin(state, &(LogEntry){.call = IN_UNSEEN_CALL});
    recent_work_reset(&state->recent);
    if (state->samples)
        state->samples->head = state->samples->tail;
    state->incomplete_until_ns = state->unknown_until_ns = state->has_unknown_work = 0;
}
