#include "bindings/nvtx/ranges.h"

#include <errno.h>
#include <limits.h>

#include "base/locks.h"
#include "base/places.h"
#include "base/warn.h"
#include "core/native_calls.h"
#include "core/process.h"
#include "generated/thresholds.h"

/* A range that is being recorded. */
typedef struct Range {
    Site site;
    CallOptions options;
    Call *call;
    bool is_interpreted;
    uint64_t number;     /* its id if it was started, and its level if it was pushed */
    struct Range *outer; /* of those that were pushed */
} Range;

/* One thread's pushed ranges in one domain. */
typedef struct Pushed {
    const Name *domain;
    int levels, recorded;
    Range *innermost;
    struct Pushed *next;
} Pushed;

static _Thread_local Pushed *domains;
static pthread_key_t domains_key;

FORK_SAFE_LOCK(SpinLock, lock); /* guards the rest, and is held alone */
static bool is_on;
static Site model;
static Range *started[MOST_STARTED_RANGES]; /* each at its id, modulo the length */
static uint64_t latest_id;

void ranges_configure(const Site *given) {
    spin_lock(&lock);
    if ((is_on = given))
        model = (Site){.device = given->device,
                       .sync = given->sync,
                       .root = given->root,
                       .declared = given->declared,
                       .is_native = true,
                       .every = given->every,
                       .warmup = given->warmup,
                       .interval_ns = given->interval_ns};
    spin_unlock(&lock);
}

/* Other compiled code may count on keeping the interpreter's lock, so none of ours runs there. */
static bool is_from_interpreter(const void *caller) {
    return interpreter && interpreter->can_run() && places_is_interpreted(caller);
}

static bool describe(Site *site, const Name *domain, const Name *name) {
    spin_lock(&lock);
    bool is_wanted = is_on;
    *site = model;
    spin_unlock(&lock);
    bool has_room = name != other_names && domain != other_names;
    site->name = has_room ? name->text : other_names->text;
    site->module = has_room ? domain->text : text_of("", 0);
    site->root |= !has_room;
    return is_wanted && domain != own_domain && !(interpreter && interpreter->is_in_own_work());
}

/* NULL if it is not recorded. */
static Range *enter(const Name *domain, const Name *name, const void *caller) {
    Site site;
    if (!describe(&site, domain, name))
        return NULL;
    int error = errno;
    Range *range = malloc(sizeof *range);
    if (range) {
        *range = (Range){site, {&range->site, .flops = -1, .bytes = -1}};
        range->is_interpreted = is_from_interpreter(caller);
        range->call =
            (range->is_interpreted ? interpreter->enter : loose_call_enter)(&range->options);
        if (!range->call)
            range = (free(range), NULL);
    }
    errno = error;
    return range;
}

/* With no `caller`, the range is given up, and stays counted as open. */
static void leave(Range *range, const void *caller) {
    int error = errno;
    if (range->is_interpreted && caller && is_from_interpreter(caller)) {
        interpreter->leave(range->call);
    } else {
        void *held = range->is_interpreted ? interpreter->held_by(range->call) : NULL;
        loose_call_leave(range->call, caller);
        if (held)
            interpreter->release_later(held);
    }
    free(range);
    errno = error;
}

static void warn_of_limit(void) {
    WARN_ONCE("too many NVTX ranges are open, so some are given up and stay counted as open. Is a "
              "pop or an end missing?");
}

static void leave_innermost(Pushed *pushed, const void *caller) {
    Range *range = pushed->innermost;
    pushed->innermost = range->outer;
    pushed->recorded--;
    leave(range, caller);
}

static void end_of_thread(void *unused) {
    for (Pushed *pushed; (pushed = domains); free(pushed)) {
        domains = pushed->next;
        while (pushed->innermost)
            leave_innermost(pushed, NULL);
    }
}

static void watch_threads(void) {
    pthread_key_create(&domains_key, end_of_thread);
}

/* NULL when memory runs out. */
static Pushed *pushed_in(const Name *domain) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    Pushed *pushed = domains;
    while (pushed && pushed->domain != domain)
        pushed = pushed->next;
    if (pushed)
        return pushed;
    pthread_once(&once, watch_threads);
    if (pthread_setspecific(domains_key, &domains) || !(pushed = malloc(sizeof *pushed)))
        return NULL;
    *pushed = (Pushed){domain, .next = domains};
    return domains = pushed;
}

int range_push(const Name *domain, const Name *name, const void *caller) {
    Pushed *pushed = pushed_in(domain);
    if (!pushed || pushed->levels == INT_MAX)
        return -1;
    if (pushed->recorded >= MOST_PUSHED_RANGES) {
        warn_of_limit();
        leave_innermost(pushed, NULL);
    }
    Range *range = enter(domain, name, caller);
    if (range) {
        range->number = pushed->levels;
        range->outer = pushed->innermost;
        pushed->innermost = range;
        pushed->recorded++;
    }
    return pushed->levels++;
}

int range_pop(const Name *domain, const void *caller) {
    Pushed *pushed = pushed_in(domain);
    if (!pushed || !pushed->levels)
        return -1;
    int level = --pushed->levels;
    if (pushed->innermost && pushed->innermost->number == (uint64_t)level)
        leave_innermost(pushed, caller);
    return level;
}

/* Ids whose places are taken are skipped. If all are taken, one range has to give up its place. */
uint64_t range_start(const Name *domain, const Name *name, const void *caller) {
    Range *range = enter(domain, name, caller), *former = NULL;
    spin_lock(&lock);
    uint64_t id = ++latest_id;
    if (range) {
        for (int tries = 0; tries < MOST_STARTED_RANGES && started[id % MOST_STARTED_RANGES];
             tries++)
            id++;
        range->number = latest_id = id;
        former = started[id % MOST_STARTED_RANGES];
        started[id % MOST_STARTED_RANGES] = range;
    }
    spin_unlock(&lock);
    if (former) {
        warn_of_limit();
        leave(former, NULL);
    }
    return id;
}

void range_end(uint64_t id, const void *caller) {
    spin_lock(&lock);
    Range *range = started[id % MOST_STARTED_RANGES];
    bool is_open = range && range->number == id;
    if (is_open)
        started[id % MOST_STARTED_RANGES] = NULL;
    spin_unlock(&lock);
    if (is_open)
        leave(range, caller);
}
