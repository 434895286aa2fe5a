#include "listener/work_estimates.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/locks.h"
#include "base/numbers.h"
#include "generated/thresholds.h"
#include "listener/feed.h"
#include "store/layout.h"

/* When the table has MOST_KINDS, further launches share the estimate for their kernel. At
 * MOST_ENTRIES, new kernels share one. */
enum { SLOTS = 1 << 15, MOST_KINDS = 1 << 14, MOST_ENTRIES = 3 << 13 };
/* The first launch may load the kernel and meets cold caches, so the second replaces it. */
enum { FIRST_INSPECTIONS = 3, MEAN_WINDOW = 16 };
/* A kind's stack is also read at its first launches, and at its n-th with this chance in n. So a
 * line that has stopped launching it soon gets no more of its time. */
enum { FIRST_STACKS = 4 };
/* After this many samples in a row that differ from the mean by this factor, it starts again. */
enum { SURPRISES = 3 };
#define SURPRISING_RATIO 1.25
/* What an inspection costs the host and the GPU together, unless the host's part proves greater. */
#define INSPECTION_NS 8e3
/* Unused budget is saved up to this much. */
#define MOST_CREDIT_NS 4e6
/* A longer pause between launches earns no more, or it would all be spent in the next burst. */
#define LONGEST_CREDITED_NS (2 * MILLISECOND)
/* A launch's chance grows with its duration from here on, as its weight in the totals does. */
#define SHORT_WORK_NS 20e3
/* A copy or a memset under SMALL_SIZE takes about SMALL_WORK_NS, plus its time on the bus. */
enum { SMALL_SIZE = 64 << 10 };
#define SMALL_WORK_NS 1.5e3
#define BUS_BYTES_A_NS 20.0
#define SEED 0x853c49e6748fea9b

typedef struct {
    const void *function;
    uint32_t region;
    uint16_t size_class; /* 0 in the estimate for a kernel as a whole */
    uint8_t kind, route;
} Key;

struct Estimate {
    _Alignas(64) Key key; /* one cache line in all */
    Estimate *next;       /* what was launched after it, the last time */
    Estimate *general;    /* for the kernel in any region, at any size; itself if it is that one */
    char *name;
    uint32_t name_number;
    uint32_t unloads; /* how many there had been when the handle was last known to have that name */
    _Atomic uint32_t origin; /* as in a Choice */
    uint32_t launches;
    int8_t inspections, samples;
    int8_t surprises; /* how many samples in a row were far above the mean; negative if below */
    _Atomic float mean_ns;
};

_Atomic double inspection_budget = DEFAULT_BUDGET;
_Thread_local uint32_t launching_region;
static _Atomic uint32_t unloads;

/* Guards all below. No other lock is taken inside it. */
FORK_SAFE_LOCK(SpinLock, lock);
static uint16_t table[SLOTS]; /* of positions in `estimates`. Position 0 marks a free slot */
static Estimate estimates[1 + MOST_ENTRIES], other = {.next = &other, .general = &other};
static Estimate *latest = &other;
static int entries;
static double credit_ns = MOST_CREDIT_NS, inspection_ns = INSPECTION_NS;
static int64_t credited_until_ns;
static uint64_t randomness = SEED;

/* Eight classes for each factor of two. */
static uint16_t size_class(uint64_t size) {
    int bits = 64 - __builtin_clzll(size | 1);
    return 1 + (bits <= 4 ? size : bits * 8 + (size >> (bits - 4)));
}

static uint16_t *slot_for(const Key *key) {
    uint64_t hash = (uintptr_t)key->function ^ (uint64_t)key->region << 40 ^
                    (uint64_t)key->size_class << 24 ^ key->kind << 8 ^ key->route;
    size_t index = hash * HASH_MULTIPLIER >> 32;
    while (table[index % SLOTS] && memcmp(&estimates[table[index % SLOTS]].key, key, sizeof *key))
        index++;
    return &table[index % SLOTS];
}

static Estimate *look_up(const Key *key) {
    int position = *slot_for(key);
    return position ? &estimates[position] : NULL;
}

static Estimate *add(const Key *key, Estimate *general) {
    Estimate *estimate = &estimates[++entries];
    *slot_for(key) = entries;
    *estimate = (Estimate){*key, estimate, general ?: estimate};
    return estimate;
}

/* Its entries stay, for the calls that have yet to be attributed, but match no further launch. */
static void retire(const Estimate *general) {
    for (Estimate *each = estimates + 1; each <= estimates + entries; each++)
        if (each->general == general)
            each->key.kind = 0;
}

static Estimate *find_anew(const Key *key, const char *name, bool *is_first_launch) {
    Key general_key = {key->function, .kind = key->kind, .route = key->route};
    Estimate *general = look_up(&general_key);
    if (general && strcmp(general->name ?: "", name ?: "")) {
        retire(general);
        general = NULL;
    }
    if ((*is_first_launch = !general && entries < MOST_ENTRIES)) {
        general = add(&general_key, NULL);
        general->name = name ? strdup(name) : NULL;
    }
    if (!general)
        return &other;
    Estimate *estimate = look_up(key) ?: entries < MOST_KINDS ? add(key, general) : general;
    estimate->unloads = unloads;
    return estimate;
}

/* Needs the lock, and lets go of it while it asks the driver. */
SELDOM static Estimate *search(Key key, bool *is_first_launch) {
    Estimate *estimate = look_up(&key);
    if (estimate && estimate->unloads == unloads)
        return estimate;
    spin_unlock(&lock);
    const char *name = key.kind == WORK_KERNEL ? driver_kernel_name(key.function) : NULL;
    spin_lock(&lock);
    return find_anew(&key, name, is_first_launch);
}

/* A program mostly repeats its order of launches, so the next estimate can be fetched ahead. */
static Estimate *find(const Queued *work, bool *is_first_launch) {
    Key key = {work->function, launching_region, size_class(work->size), work->kind, work->route};
    Estimate *estimate = latest->next;
    if (memcmp(&estimate->key, &key, sizeof key) || estimate->unloads != unloads) {
        estimate = search(key, is_first_launch);
        latest->next = estimate;
    }
    __builtin_prefetch(estimate->next);
    return latest = estimate;
}

/* Half of the budget goes on launches chosen at random. The chance falls as the credit does, so the
 * choice is spread over time, and follows no pattern of the program's. */
static bool draw(double mean_ns, int64_t now) {
    credit_ns +=
        earlier(later(0, now - credited_until_ns), LONGEST_CREDITED_NS) * inspection_budget / 2;
    credit_ns = least(credit_ns, MOST_CREDIT_NS);
    credited_until_ns = later(now, credited_until_ns);
    double chance = credit_ns * (1 / MOST_CREDIT_NS) * (1 + mean_ns * (1 / SHORT_WORK_NS));
    bool is_drawn = (next_random(&randomness) >> 11) * 0x1p-53 < chance;
    if (RARELY(is_drawn))
        credit_ns -= inspection_ns;
    return is_drawn;
}

Choice estimates_choose(const Queued *work, bool may_inspect, int64_t now) {
    Choice choice = {0};
    if (RARELY(!work->function) && work->size < SMALL_SIZE)
        return choice;
    spin_lock(&lock);
    Estimate *estimate = choice.estimate = find(work, &choice.is_first_launch);
    bool is_new = may_inspect && estimate->inspections < FIRST_INSPECTIONS;
    estimate->inspections += is_new;
    double mean_ns = estimate->mean_ns;
    bool is_chosen = is_new || mean_ns * inspection_budget >= inspection_ns || draw(mean_ns, now);
    choice.inspects = may_inspect && is_chosen;
    estimate->launches += estimate->launches < UINT32_MAX;
    choice.origin = atomic_load_explicit(&estimate->origin, memory_order_relaxed);
    choice.reads_stack =
        is_chosen || (randomness * HASH_MULTIPLIER >> 32) * estimate->launches >> 32 < FIRST_STACKS;
    spin_unlock(&lock);
    return choice;
}

void estimate_set_origin(Estimate *estimate, uint32_t origin) {
    atomic_store_explicit(&estimate->origin, origin, memory_order_relaxed);
}

void estimates_note_unload(void) {
    unloads++;
}

void estimate_retry(Estimate *estimate) {
    spin_lock(&lock);
    estimate->inspections -= estimate->samples < FIRST_INSPECTIONS && estimate->inspections > 0;
    spin_unlock(&lock);
}

static void add_sample(Estimate *estimate, double ns) {
    double mean_ns = estimate->mean_ns;
    int side = (ns > SURPRISING_RATIO * mean_ns) - (SURPRISING_RATIO * ns < mean_ns);
    estimate->surprises =
        side * estimate->surprises > 0
            ? earlier(SURPRISES + 1, later(-SURPRISES - 1, estimate->surprises + side))
            : side;
    if (abs(estimate->surprises) == SURPRISES && estimate->samples == MEAN_WINDOW) {
        estimate->samples = 1;
        estimate->surprises = 0;
    }
    double weight = most(1, estimate->samples);
    estimate->samples += estimate->samples < MEAN_WINDOW;
    estimate->mean_ns = mean_ns + (ns - mean_ns) / weight;
}

void estimate_learn(Estimate *estimate, double ns, double cost_ns) {
    spin_lock(&lock);
    cost_ns = most(INSPECTION_NS, least(cost_ns, 2 * inspection_ns)); /* it may have been held up */
    inspection_ns += (cost_ns - inspection_ns) / MEAN_WINDOW;
    if (ns)
        add_sample(estimate, ns);
    if (ns && estimate->general != estimate)
        add_sample(estimate->general, ns);
    bool retries = !ns && estimate->samples < FIRST_INSPECTIONS && credit_ns > 0;
    credit_ns -= retries ? inspection_ns : 0;
    spin_unlock(&lock);
    if (retries)
        estimate_retry(estimate);
}

double estimate_ns(const Estimate *estimate) {
    return estimate->mean_ns ?: estimate->general->mean_ns;
}

double estimate_small_ns(int kind, int route, uint64_t size) {
    return SMALL_WORK_NS + (kind == WORK_COPY && route != ROUTE_ON_DEVICE) * size / BUS_BYTES_A_NS;
}

uint32_t estimate_name_number(Estimate *estimate) {
    Estimate *general = estimate->general;
    if (!general->name_number)
        general->name_number = kernel_name_number(&process_attribution.names, general->name);
    return general->name_number;
}

void estimates_reset(void) {
    spin_lock(&lock);
    for (int position = 1; position <= entries; position++)
        free(estimates[position].name);
    memset(table, 0, sizeof table);
    *(latest = &other) = (Estimate){.next = &other, .general = &other};
    entries = credited_until_ns = 0;
    credit_ns = MOST_CREDIT_NS;
    inspection_ns = INSPECTION_NS;
    randomness = SEED;
    spin_unlock(&lock);
}
