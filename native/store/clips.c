#include "store/clips.h"

#include <stdlib.h>

#include "base/locks.h"
#include "store/clip_spans.h"
#include "store/device_stats.h"

/* A thread that rests is sampled this late. */
#define SAMPLES_LAG_NS (150 * MILLISECOND)

enum { CLIPS = LOOP_CLIPS + CLIPPED_REGIONS * CLIPS_A_REGION };

struct ClipCells {
    Cell *heads[CLIPS], *spans[CLIPS][LOOP_CLIP_SPANS / SPANS_A_CELL];
};

typedef struct {
    Stretch stretch;
    uint32_t owner;
    uint64_t serial;   /* 0 if nothing is asked for */
    uint64_t position; /* spans_added() as it was asked for */
} Pending;

typedef struct {
    Stats *process;
    uint64_t generation;
    int64_t heard_from_ns, heard_until_ns;
    bool is_estimate;
} Aim;

/* Guards the four below. No other lock is taken inside it. */
FORK_SAFE_LOCK(SpinLock, lock);
static Aim aim;
static Pending pending[CLIPS];
static struct {
    uint32_t owner;
    int64_t weight_ns;
} regions[CLIPPED_REGIONS];
static uint64_t serials;
static atomic_bool may_have_pending;

/* Held for a whole cut. */
FORK_SAFE_LOCK(pthread_mutex_t, cut_lock);

void clips_begin(Stats *process, uint64_t generation) {
    spin_lock(&lock);
    aim.process = process;
    aim.generation = generation;
    memset(pending, 0, sizeof pending);
    memset(regions, 0, sizeof regions);
    spin_unlock(&lock);
}

/* The owner's first clip, or -1. It takes the place of a region of under half its weight. */
static int clips_of(uint32_t owner, int64_t weight_ns) {
    if (owner == PROCESS)
        return 0;
    int place = 0;
    for (int index = 1; index < CLIPPED_REGIONS && regions[place].owner != owner; index++)
        if (regions[index].owner == owner || regions[index].weight_ns < regions[place].weight_ns)
            place = index;
    if (regions[place].owner != owner && weight_ns / 2 <= regions[place].weight_ns)
        return -1;
    regions[place].owner = owner;
    regions[place].weight_ns = later(regions[place].weight_ns, weight_ns);
    return LOOP_CLIPS + place * CLIPS_A_REGION;
}

void clips_ask(ClipRequest request) {
    Stretch stretch = {request.thread, request.from_ns, request.until_ns, request.until_ns};
    spin_lock(&lock);
    int first = clips_of(request.owner, request.weight_ns);
    if (first >= 0)
        pending[first + request.slot] = (Pending){stretch, request.owner, ++serials, spans_added()};
    may_have_pending = true;
    spin_unlock(&lock);
}

void clips_note_heard(int64_t from_ns, int64_t until_ns, bool is_estimate) {
    spin_lock(&lock);
    aim = (Aim){aim.process, aim.generation, from_ns, until_ns, is_estimate};
    spin_unlock(&lock);
}

static Cell *cell_for(Stats *process, Cell **cell, int kind, int clip, int part) {
    return *cell ?: (*cell = store_new_cell(process->store, kind, PROCESS, clip, part));
}

/* Every cell gets the serial, so that a reader can tell a clip that was being replaced. */
static void write_clip(Stats *process, int clip, ClipHead head, const SpanRecord *spans) {
    ClipCells *cells = process->clip_cells = process->clip_cells ?: calloc(1, sizeof *cells);
    if (!cells)
        return;
    int64_t shift_ns = process->to_epoch_ns;
    ClipHead *stored = &cell_for(process, &cells->heads[clip], KIND_CLIP, clip, 0)->clip;
    __atomic_store_n(&stored->serial, 0, __ATOMIC_SEQ_CST);
    for (uint32_t index = 0; index < head.spans; index++) {
        int part = index / SPANS_A_CELL;
        Cell *cell = cell_for(process, &cells->spans[clip][part], KIND_SPANS, clip, part);
        SpanRecord *span = &cell->spans[index % SPANS_A_CELL];
        cell->serial = head.serial;
        *span = spans[index];
        span->start_ns += shift_ns;
        span->end_ns += shift_ns;
        span->moment_ns += shift_ns;
    }
    uint64_t serial = head.serial;
    head.serial = 0;
    head.from_ns += shift_ns;
    head.until_ns += shift_ns;
    head.gpu_from_ns += shift_ns;
    head.gpu_until_ns += shift_ns;
    *stored = head;
    __atomic_store_n(&stored->serial, serial, __ATOMIC_RELEASE);
}

static void cut(Aim to, int clip, Pending asked, int64_t now) {
    static SpanRecord spans[LOOP_CLIP_SPANS];
    static uint64_t cuts;
    asked.stretch.until_ns = earlier(asked.stretch.until_ns, now);
    ClipHead head = clip_spans_gather(asked.stretch, spans,
                                      asked.owner == PROCESS ? LOOP_CLIP_SPANS : REGION_CLIP_SPANS);
    head.serial = ++cuts;
    head.owner = asked.owner;
    head.gpu_from_ns = to.heard_from_ns;
    head.gpu_until_ns = to.heard_until_ns;
    head.is_estimate = to.is_estimate;
    head.is_slow =
        clip < LOOP_CLIPS ? clip >= TYPICAL_LOOP_CLIPS : (clip - LOOP_CLIPS) % CLIPS_A_REGION > 0;
    device_stats_lock();
    if (to.process && device_stats_is_current(to.generation) && head.from_ns < head.until_ns)
        write_clip(to.process, clip, head, spans);
    device_stats_unlock();
}

/* A clip that would soon be overwritten waits for nothing. */
static bool cut_if_complete(int clip, int64_t heard_until_ns, bool is_urgent) {
    spin_lock(&lock);
    Pending asked = pending[clip];
    Aim to = aim;
    spin_unlock(&lock);
    if (!asked.serial)
        return false;
    heard_until_ns = heard_until_ns ?: to.heard_until_ns;
    int64_t now = now_ns(), complete_ns = earlier(heard_until_ns, now - SAMPLES_LAG_NS);
    bool is_expiring = spans_added() - asked.position > RING_SPANS / 2 &&
                       asked.stretch.own_until_ns <= heard_until_ns;
    is_expiring |= spans_added() - asked.position > RING_SPANS / 4 * 3;
    if (asked.owner != PROCESS &&
        (is_urgent || is_expiring || asked.stretch.until_ns <= complete_ns))
        asked.stretch.until_ns = clip_spans_end_of_work(asked.stretch);
    bool is_done = is_expiring || asked.stretch.until_ns <= complete_ns;
    if (is_done || is_urgent)
        cut(to, clip, asked, now);
    spin_lock(&lock);
    if (pending[clip].serial == asked.serial)
        pending[clip] = is_done ? (Pending){0} : asked;
    may_have_pending |= !is_done;
    spin_unlock(&lock);
    return is_done || is_urgent;
}

bool clips_cut(int64_t heard_until_ns, bool is_urgent) {
    bool has_cut = false;
    pthread_mutex_lock(&cut_lock);
    if (atomic_exchange(&may_have_pending, false))
        for (int clip = 0; clip < CLIPS; clip++)
            has_cut |= cut_if_complete(clip, heard_until_ns, is_urgent);
    pthread_mutex_unlock(&cut_lock);
    return has_cut;
}
