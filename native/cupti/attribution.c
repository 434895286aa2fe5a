#include "cupti/attribution.h"

#include "base/clock.h"
#include "cupti/activity_stats.h"
#include "cupti/recent_work.h"

/* Items come in the order in which host calls returned, and one of another thread may have begun
 * earlier. Intervals that far back are kept in mind. */
#define LOOK_BACK_NS (10 * MILLISECOND)
/* A launch that takes longer was loading its kernel, or waiting. */
#define LONGEST_LAUNCH_NS (40 * MICROSECOND)

/* What this mode adds to a launch, as a share of the launching call's recorded time, so that the
 * estimate follows the host's speed. benchmarks/exact_costs.py measures both. */
#define HEARD_COST_SHARE 0.35
#define RECORDED_COST_SHARE 0.6

static Scope accounts[ACCOUNT_COUNT]; /* the process's, since they were last filed */
static Step beginning;                /* says where they are filed */
static Totals totals;
static int64_t spoiled_until_ns;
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

/* A small copy takes the host far longer than the GPU. The time in which its stream was still busy
 * is a wait, and no part of the copy. */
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
            int64_t free_ns = launch->blocks ? queues_free_at(work->stream) : 0;
            on_host = call->end_ns - later(call->start_ns, free_ns);
        }
    }
    launch->transfer_ns = launch->blocks ? later(on_gpu, on_host) : on_gpu + on_host;
}

static void add_work(Scope *scope, const Launch *launch, const Item *work) {
    double *sums = scope->sums, ns = length(work);
    if (!work->end_ns) {
        scope->spoiled = true;
        sums[ACTIVITY_DROPPED] += 1;
        return;
    }
    if (work->kind == WORK_KERNEL) {
        sums[ACTIVITY_LAUNCHES] += 1;
        sums[ACTIVITY_KERNEL_NS] += ns;
        if (scope->call || scope == &accounts[ACCOUNT_OUTSIDE])
            scope_add_share(scope, RANKING_KERNELS, work->detail, 1, ns);
    } else if (work->kind == WORK_MEMSET) {
        sums[ACTIVITY_MEMSET_NS] += ns;
    } else {
        double *route = sums + ACTIVITY_ROUTES + 3 * work->route;
        route[0] += 1;
        route[1] += work->detail;
        route[2] += ns;
    }
    /* A graph's branches run on streams of its own, and join the one that it was launched on. */
    if (scope->opened.stream && work->stream != scope->opened.stream &&
        launch->call->kind != ROLE_GRAPH_LAUNCH)
        sums[ACTIVITY_OTHER_STREAM_NS] += ns;
    scope->first_ns = scope->first_ns ? earlier(scope->first_ns, work->start_ns) : work->start_ns;
    scope->last_ns = later(scope->last_ns, work->end_ns);
    intervals_add(&scope->busy, work->start_ns, work->end_ns, launch->floor_ns);
}

static void add_host_call(Scope *scope, const Launch *launch) {
    const Item *call = launch->call;
    double *sums = scope->sums;
    bool allocates = call->kind == ROLE_ALLOCATE || call->kind == ROLE_FREE;
    if (launch->blocks || allocates || call->kind == ROLE_LOAD) {
        scope->spoiled |= call->untimed;
        sums[ACTIVITY_DROPPED] += call->untimed;
        intervals_add(&scope->blocked, call->start_ns, call->end_ns, launch->floor_ns);
        scope->launched_ns = 0;
    } else if (launch->work < launch->past) {
        int64_t own_ns = earlier(length(call), LONGEST_LAUNCH_NS);
        int64_t since_ns = later(0, call->end_ns - scope->launched_ns); /* threads overlap */
        sums[ACTIVITY_LAUNCH_CALLS] += 1;
        sums[ACTIVITY_OVERHEAD_NS] +=
            own_ns * (call->heard ? HEARD_COST_SHARE : RECORDED_COST_SHARE);
        sums[ACTIVITY_LAUNCHING_NS] += since_ns <= limits.launch_gap_ns ? since_ns : own_ns;
        scope->launched_ns = call->end_ns;
    }
    if (call->kind == ROLE_LOAD)
        intervals_add(&scope->loading, call->start_ns, call->end_ns, launch->floor_ns);
    if (launch->blocks || allocates) {
        sums[allocates ? ACTIVITY_ALLOCATIONS : ACTIVITY_WAITS] += 1;
        sums[allocates ? ACTIVITY_ALLOCATION_NS : ACTIVITY_WAIT_NS] += length(call);
    }
    if (scope->call && (launch->blocks || call->kind == ROLE_FREE))
        queues_charge_wait(scope, call->start_ns, call->end_ns);
}

static void add_launch(Scope *scope, const Launch *launch) {
    for (const Item *work = launch->work; work < launch->past; work++)
        add_work(scope, launch, work);
    scope->sums[ACTIVITY_TRANSFER_NS] += launch->transfer_ns;
    if (launch->call)
        add_host_call(scope, launch);
}

static void add_to_all_around(Scope *scope, const Launch *launch, uint64_t visit) {
    for (; scope && scope->visit != visit; scope = scope->parent) {
        scope->visit = visit;
        if (scope->is_open)
            add_launch(scope, launch);
    }
}

/* Returns the item after those that it used. */
static const Item *fold_launch(const Item *item, const Item *end) {
    static uint64_t visits;
    bool has_call = item->kind < WORK_KERNEL;
    Launch launch = {has_call ? item : NULL, item + has_call, item + 1,
                     item->start_ns - LOOK_BACK_NS};
    while (has_call && launch.past < end && launch.past->kind >= WORK_KERNEL &&
           launch.past->correlation == item->correlation && launch.past->at_ns == item->at_ns)
        launch.past++;
    weigh_copies(&launch);
    uint64_t stream = launch.work < launch.past ? launch.work->stream : 0;
    Claim claim = threads_claim(has_call ? item->thread : 0, stream);
    add_to_all_around(claim.own, &launch, ++visits);
    add_to_all_around(claim.lender, &launch, visits);
    add_launch(&accounts[ACCOUNT_ALL], &launch);
    if (!claim.own && !claim.lender)
        add_launch(&accounts[claim.outside ? ACCOUNT_OUTSIDE : ACCOUNT_UNCLAIMED], &launch);
    for (const Item *work = launch.work; work < launch.past; work++) {
        queues_add(work, claim);
        *(work->kind == WORK_KERNEL ? &totals.kernel_ns : &totals.other_ns) += length(work);
        totals.dropped += !work->end_ns;
    }
    return launch.past;
}

static void file_accounts(void) {
    for (int account = 0; account < ACCOUNT_COUNT; account++) {
        activity_file_account(&beginning, account, &accounts[account]);
        scope_empty(&accounts[account]);
    }
}

/* Work that is still queued keeps its place, so that a wait for it is still seen as one. */
static void begin(const Step *step) {
    if (!beginning.awaits_store || !step->figures)
        file_accounts();
    beginning = *step;
    threads_reset(step->call, step->other);
    scope_close_all();
}

static void adopt(Scope *scope, uint64_t parent_call) {
    Scope *parent = scope_find(parent_call);
    if (scope && !scope_is_within(parent, scope))
        scope_point(&scope->parent, parent);
}

static void follow(const Step *step) {
    Scope *scope;
    switch (step->kind) {
    case STEP_BEGIN:
        begin(step);
        break;
    case STEP_OPEN:
        if ((scope = scope_open(step)))
            scope->reached_ns = later(step->at_ns, queues_free_at(step->stream));
        adopt(scope, step->other);
        break;
    case STEP_ADOPT:
        adopt(scope_find(step->call), step->other);
        break;
    case STEP_CLOSE:
        if (!(scope = scope_find(step->call)))
            break;
        if (step->host_ns >= 0 && !scope->spoiled && scope->opened.at_ns > spoiled_until_ns)
            activity_file_call(scope, step, queues_free_at(scope->opened.stream), &limits);
        scope_close(scope);
        break;
    default:
        if (step->kind == STEP_BREAK || !threads_follow(step)) {
            threads_reset(IN_UNSEEN_CALL, 0);
            scope_close_all();
        }
    }
}

static void follow_before(int64_t time_ns) {
    for (const Step *step; (step = trail_peek()) && step->at_ns < time_ns; trail_advance())
        follow(step);
}

void fold(Delivery delivery) {
    limits = evidence_thresholds();
    if (delivery.dropped || delivery.has_orphans || delivery.is_stuck ||
        (delivery.complete && !delivery.canary && delivery.horizon_ns < INT64_MAX))
        spoiled_until_ns = now_ns(); /* records are missing, and nobody knows whose */
    for (const Item *item = delivery.items, *end = item + delivery.count; item < end;) {
        follow_before(item->at_ns);
        item = fold_launch(item, end);
    }
    accounts[ACCOUNT_ALL].sums[ACTIVITY_DROPPED] += delivery.dropped;
    totals.dropped += delivery.dropped;
    follow_before(delivery.horizon_ns + (delivery.horizon_ns < INT64_MAX));
    if (!beginning.awaits_store)
        file_accounts();
}

Totals fold_totals(void) {
    return totals;
}

void fold_forget(void) {
    while (trail_peek())
        trail_advance();
    begin(&(Step){.call = IN_UNSEEN_CALL});
    queues_reset();
    spoiled_until_ns = 0;
}
