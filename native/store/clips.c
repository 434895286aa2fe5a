#include "store/clips.h"

#include <stdlib.h>

#include "base/locks.h"
#include "store/clip_requests.h"
#include "store/device_stats.h"

/* A thread that rests is sampled this late. */
#define SAMPLES_LAG_NS (150 * MILLISECOND)

struct ClipCells {
    Cell *heads[CLIPS], *spans[CLIPS][LOOP_CLIP_SPANS / SPANS_A_CELL];
};

/* Held for a whole cut. */
FORK_SAFE_LOCK(pthread_mutex_t, cut_lock);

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

static void cut(ClipAim to, int clip, PendingClip asked, int64_t now) {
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
    ClipAim to;
    PendingClip asked = clips_pending(clip, &to);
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
    clips_settle(clip, asked, is_done);
    return is_done || is_urgent;
}

bool clips_cut(int64_t heard_until_ns, bool is_urgent) {
    bool has_cut = false;
    pthread_mutex_lock(&cut_lock);
    if (atomic_exchange(&clips_may_be_pending, false))
        for (int clip = 0; clip < CLIPS; clip++)
            has_cut |= cut_if_complete(clip, heard_until_ns, is_urgent);
    pthread_mutex_unlock(&cut_lock);
    return has_cut;
}
