#include "cupti/attribution.h"

#include "base/clock.h"
#include "base/thresholds.h"
#include "cupti/activity_stats.h"
#include "cupti/recent_work.h"

/* Items come in the order in which host calls returned, so a later item from another thread may
 * have begun earlier. Intervals are kept this far back. */
#define LOOK_BACK_NS (10 * MILLISECOND)
/* A launch that takes longer was loading its kernel, or waiting. */
#define LONGEST_LAUNCH_NS (40 * MICROSECOND)

/* What mode exact adds to a launch, as a share of the launching call's recorded time, so that the
 * estimate follows the host's speed. benchmarks/exact_costs.py measures both shares. */
#define CALLBACK_COST_SHARE 0.35
#define RECORDED_COST_SHARE 0.6

static CallActivity accounts[ACCOUNT_COUNT]; /* the process's sums since they were last stored */
static LogEntry beginning;                   /* says where `accounts` are stored */
static Totals totals;
static int64_t incomplete_until_ns;
static Thresholds limits;

/* A host call and its work. Without a known call, `call` is NULL and there is one piece of work. */
typedef struct {
    const Item *call, *work, *past;
    int64_t floor_ns;
    int64_t transfer_ns; /* the time that copies to, from or between devices took */
    bool blocks;
} Launch;

static int64_t length(const Item *item) {
    return item->end_ns - item->start_ns;
}

/* A small copy takes the host far longer than the GPU. The time in which the copy's stream was
 * still busy with earlier work counts as a wait, not as part of the copy. */
static void weigh_copies(Launch *launch) {
    const Item *call = launch->call;
    int64_t on_gpu = 0, on_host = 0;
    launch->blocks = call && (call->kind == ROLE_WAIT || call->kind == ROLE_COPY);
    for (const Item *work = launch->work; work < launch->past; work++) {
        if (work->kind != WORK_COPY || work->route == ROUTE_ON_DEVICE)
            continue;
        on_gpu += length(work);
        if (call && call->kind != ROLE_GRAPH_LAUNCH) {
            launch->blocks |=
                work->route == ROUTE_PAGEABLE_UP || work->route == ROUTE_PAGEABLE_DOWN;
            int64_t free_ns = launch->blocks ? recent_work_stream_free_at(work->stream) : 0;
            on_host = call->end_ns - later(call->start_ns, free_ns);
        }
    }
    launch->transfer_ns = launch->blocks ? later(on_gpu, on_host) : on_gpu + on_host;
}

static void add_work(CallActivity *activity, const Launch *launch, const Item *work) {
    double *sums = activity->sums, ns = length(work);
    if (!work->end_ns) {
        activity->incomplete = true;
        sums[ACTIVITY_DROPPED] += 1;
        return;
    }
    if (work->kind == WORK_KERNEL) {
        sums[ACTIVITY_LAUNCHES] += 1;
        sums[ACTIVITY_KERNEL_NS] += ns;
        if (activity->call || activity == &accounts[ACCOUNT_OUTSIDE])
            activity_add_share(activity, RANKED_KERNELS, work->detail, 1, ns);
    } else if (work->kind == WORK_MEMSET) {
        sums[ACTIVITY_MEMSET_NS] += ns;
    } else {
        double *route = sums + ROUTE_COLUMNS[work->route];
        route[0] += 1;
        route[1] += work->detail;
        route[2] += ns;
    }
    /* A graph's branches run on internal streams, and join the stream of the graph's launch. */
    if (activity->opened.stream && work->stream != activity->opened.stream &&
        launch->call->kind != ROLE_GRAPH_LAUNCH)
        sums[ACTIVITY_OTHER_STREAM_NS] += ns;
    activity->first_ns =
        activity->first_ns ? earlier(activity->first_ns, work->start_ns) : work->start_ns;
    activity->last_ns = later(activity->last_ns, work->end_ns);
    intervals_add(&activity->busy, work->start_ns, work->end_ns, launch->floor_ns);
}

static void add_host_call(CallActivity *activity, const Launch *launch) {
    const Item *call = launch->call;
    double *sums = activity->sums;
    bool allocates = call->kind == ROLE_ALLOCATE || call->kind == ROLE_FREE;
    if (launch->blocks || allocates || call->kind == ROLE_LOAD) {
        activity->incomplete |= call->untimed;
        sums[ACTIVITY_DROPPED] += call->untimed;
        intervals_add(&activity->blocked, call->start_ns, call->end_ns, launch->floor_ns);
        activity->launched_ns = 0;
    } else if (launch->work < launch->past) {
        int64_t own_ns = earlier(length(call), LONGEST_LAUNCH_NS);
        int64_t since_ns = later(0, call->end_ns - activity->launched_ns); /* threads overlap */
        sums[ACTIVITY_LAUNCH_CALLS] += 1;
        sums[ACTIVITY_OVERHEAD_NS] +=
            own_ns * (call->from_callback ? CALLBACK_COST_SHARE : RECORDED_COST_SHARE);
        sums[ACTIVITY_LAUNCHING_NS] += since_ns <= LAUNCH_GAP_NS ? since_ns : own_ns;
        activity->launched_ns = call->end_ns;
    }
    if (call->kind == ROLE_LOAD)
        intervals_add(&activity->loading, call->start_ns, call->end_ns, launch->floor_ns);
    if (launch->blocks || allocates) {
        sums[allocates ? ACTIVITY_ALLOCATIONS : ACTIVITY_WAITS] += 1;
        sums[allocates ? ACTIVITY_ALLOCATION_NS : ACTIVITY_WAIT_NS] += length(call);
    }
    if (activity->call && (launch->blocks || call->kind == ROLE_FREE))
        recent_work_charge_wait(activity, call->start_ns, call->end_ns);
}

static void add_launch(CallActivity *activity, const Launch *launch) {
    for (const Item *work = launch->work; work < launch->past; work++)
        add_work(activity, launch, work);
    activity->sums[ACTIVITY_TRANSFER_NS] += launch->transfer_ns;
    if (launch->call)
        add_host_call(activity, launch);
}

static void add_to_all_around(CallActivity *activity, const Launch *launch, uint64_t visit) {
    for (; activity && activity->visit != visit; activity = activity->parent) {
        activity->visit = visit;
        if (activity->is_open)
            add_launch(activity, launch);
    }
}

/* Attribute one host call and its work. Returns the first item after them. */
static const Item *attribute_launch(const Item *item, const Item *end) {
    static uint64_t visits;
    bool has_call = item->kind < WORK_KERNEL;
    Launch launch = {has_call ? item : NULL, item + has_call, item + 1,
                     item->start_ns - LOOK_BACK_NS};
    while (has_call && launch.past < end && launch.past->kind >= WORK_KERNEL &&
           launch.past->correlation == item->correlation && launch.past->at_ns == item->at_ns)
        launch.past++;
    weigh_copies(&launch);
    uint64_t stream = launch.work < launch.past ? launch.work->stream : 0;
    Owners owners = threads_owners(has_call ? item->thread : 0, stream);
    add_to_all_around(owners.own, &launch, ++visits);
    add_to_all_around(owners.backward_caller, &launch, visits);
    add_launch(&accounts[ACCOUNT_ALL], &launch);
    if (!owners.own && !owners.backward_caller)
        add_launch(&accounts[owners.outside ? ACCOUNT_OUTSIDE : ACCOUNT_UNCLAIMED], &launch);
    for (const Item *work = launch.work; work < launch.past; work++) {
        recent_work_add(work, owners);
        *(work->kind == WORK_KERNEL ? &totals.kernel_ns : &totals.other_ns) += length(work);
        totals.dropped += !work->end_ns;
    }
    return launch.past;
}

static void store_accounts(void) {
    for (int account = 0; account < ACCOUNT_COUNT; account++) {
        activity_stats_add_account(&beginning, account, &accounts[account]);
        activity_clear(&accounts[account]);
    }
}

/* recent_work.c is not reset, so that a wait for work that is still queued is seen as a wait. */
static void begin(const LogEntry *entry) {
    if (!beginning.awaits_store || !entry->stats)
        store_accounts();
    beginning = *entry;
    threads_reset(entry->call, entry->other);
    activity_close_all();
}

static void adopt(CallActivity *activity, uint64_t parent_call) {
    CallActivity *parent = activity_find(parent_call);
    if (activity && !activity_is_within(parent, activity))
        activity_assign(&activity->parent, parent);
}

static void follow(const LogEntry *entry) {
    CallActivity *activity;
    switch (entry->kind) {
    case LOG_RESTART:
        begin(entry);
        break;
    case LOG_OPEN:
        if ((activity = activity_open(entry)))
            activity->reached_ns = later(entry->at_ns, recent_work_stream_free_at(entry->stream));
        adopt(activity, entry->other);
        break;
    case LOG_RESUME:
        adopt(activity_find(entry->call), entry->other);
        break;
    case LOG_CLOSE:
        if (!(activity = activity_find(entry->call)))
            break;
        if (entry->host_ns >= 0 && !activity->incomplete &&
            activity->opened.at_ns > incomplete_until_ns)
            activity_stats_add_call(activity, entry,
                                    recent_work_stream_free_at(activity->opened.stream), &limits);
        activity_close(activity);
        break;
    default:
        if (entry->kind == LOG_OVERFLOW || !threads_follow(entry)) {
            threads_reset(IN_UNSEEN_CALL, 0);
            activity_close_all();
        }
    }
}

static void follow_before(int64_t time_ns) {
    for (const LogEntry *entry; (entry = region_log_peek()) && entry->at_ns < time_ns;
         region_log_advance())
        follow(entry);
}

void attribute_batch(Batch batch) {
    limits = device_stats_thresholds();
    if (batch.dropped || batch.has_orphans || batch.is_stuck ||
        (batch.complete && !batch.canary && batch.horizon_ns < INT64_MAX))
        incomplete_until_ns = now_ns(); /* records are missing, and could be any call's */
    for (const Item *item = batch.items, *end = item + batch.count; item < end;) {
        follow_before(item->at_ns);
        item = attribute_launch(item, end);
    }
    accounts[ACCOUNT_ALL].sums[ACTIVITY_DROPPED] += batch.dropped;
    totals.dropped += batch.dropped;
    follow_before(batch.horizon_ns + (batch.horizon_ns < INT64_MAX));
    if (!beginning.awaits_store)
        store_accounts();
}

Totals attribution_totals(void) {
    return totals;
}

void attribution_forget(void) {
    while (region_log_peek())
        region_log_advance();
    begin(&(LogEntry){.call = IN_UNSEEN_CALL});
    recent_work_reset();
    incomplete_until_ns = 0;
}
