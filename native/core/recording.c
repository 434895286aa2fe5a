#include "core/recording.h"

#include <errno.h>
#include <stdlib.h>

#include "generated/thresholds.h"
#include "core/host_lock.h"

Recording *_Atomic current_recording;

Recording *recording_new(void) {
    Recording *recording = calloc(1, sizeof *recording);
    if (recording) {
        recording->references = 1;
        recording->process.store = recording->tree.store = &recording->store;
        recording->tree.latest = recording->latest;
        recording->tree.most_regions = MOST_REGIONS;
        store_add_header(&recording->store);
    }
    return recording;
}

/* A recording that is no longer current has an old generation, so no thread of ours touches it. */
void recording_release(Recording *recording) {
    if (--recording->references == 0) {
        for (int index = 0; index < MOST_QUICK_THREADS; index++)
            free(recording->quick_threads[index].latest);
        tree_free(&recording->tree);
        stats_free(&recording->process);
        store_free(&recording->store);
        free(recording);
    }
}

void recording_set_origin(Recording *recording, int64_t origin_ns, int64_t epoch_ns) {
    if (recording->tree.regions) { /* its times count from the former origin */
        double *process = stats_table(&recording->process, 0);
        process[PROCESS_LATEST_NS] += recording->origin_ns - origin_ns;
        if (recording->running)
            process[PROCESS_COVERED_SINCE_NS] += recording->origin_ns - origin_ns;
    }
    recording->process.origin_ns = recording->origin_ns = origin_ns;
    recording->process.to_epoch_ns = recording->to_epoch_ns = epoch_ns - origin_ns;
}

void recording_add_running(Recording *recording, int64_t now) {
    if (recording->running++ == 0)
        stats_table(&recording->process, 0)[PROCESS_COVERED_SINCE_NS] =
            now - recording->origin_ns + 1;
}

/* `now` was read before the lock was taken, so another thread may have left a later one. */
void recording_remove_running(Recording *recording, int64_t now) {
    double *process = stats_table(&recording->process, 0);
    if (now - recording->origin_ns > process[PROCESS_LATEST_NS])
        process[PROCESS_LATEST_NS] = now - recording->origin_ns;
    if (--recording->running == 0) {
        process[PROCESS_COVERED_NS] +=
            process[PROCESS_LATEST_NS] + 1 - process[PROCESS_COVERED_SINCE_NS];
        process[PROCESS_COVERED_SINCE_NS] = 0;
    }
}

int64_t recording_latest_ns(Recording *recording) {
    return recording->origin_ns + (int64_t)stats_table(&recording->process, 0)[PROCESS_LATEST_NS];
}

/* The quick calls of different threads are taken not to overlap, as far as the time allows. */
void recording_add_quick_time(Recording *recording, int64_t ns, int64_t now) {
    double *process = stats_table(&recording->process, 0);
    int64_t passed_ns = later(0, now - recording_latest_ns(recording));
    if (!recording->running)
        process[PROCESS_COVERED_NS] += earlier(ns, passed_ns);
    process[PROCESS_LATEST_NS] += passed_ns;
}

static void for_quick_regions(Recording *recording, void (*act)(SpinLock *)) {
    Node *node = recording ? recording->tree.with_quick_calls : NULL;
    for (; node; node = node->next_with_quick_calls)
        act(&node->lock);
}

void recording_freeze(Recording *recording) {
    for_quick_regions(recording, spin_lock);
    device_stats_lock();
}

void recording_thaw(Recording *recording) {
    device_stats_unlock();
    for_quick_regions(recording, spin_unlock);
}

void recording_retain(Recording *recording) {
    host_lock();
    recording->references++;
    host_unlock();
}

void fht_recording_release(Recording *recording) {
    host_lock();
    recording_release(recording);
    host_unlock();
}

void fht_recording_describe(Recording *recording, const char *json, size_t size) {
    host_lock();
    store_add_text(&recording->store, PROCESS, json, size);
    host_unlock();
}

int recording_attach(Recording *recording, const char *path) {
    host_lock();
    recording_freeze(recording);
    int error = store_attach(&recording->store, path);
    recording_thaw(recording);
    host_unlock();
    return error;
}

/* Copying -------------------------------------------------------------------------------------- */

/* If the locks were taken again at once, a waiting thread would wake too late to get them. */
#define HAND_OVER_NS (50 * MICROSECOND)

/* Each owner's cells as a list through `before`, newest first. Cell 0, the header, ends a list. */
typedef struct {
    uint32_t *newest, *before;
    size_t owners, indexed, capacity;
} Index;

static Cell *cell_at(const Store *store, size_t number) {
    return &store->chunks[number / CHUNK_CELLS][number % CHUNK_CELLS];
}

/* Index at most `most` more cells. False if there is no room for the store's cells. */
static bool catch_up(Index *index, Store *store, size_t most) {
    size_t used = store->used;
    if (used > index->capacity)
        return false;
    for (; index->indexed < used && most--; index->indexed++) {
        uint32_t owner = cell_at(store, index->indexed)->header.owner;
        if (owner < index->owners) {
            index->before[index->indexed] = index->newest[owner];
            index->newest[owner] = index->indexed;
        }
    }
    return true;
}

static size_t copy_owner(const Index *index, const Store *store, uint32_t owner, Cell *copy) {
    size_t count = 0;
    for (uint32_t number = index->newest[owner]; number; number = index->before[number], count++)
        copy[number] = *cell_at(store, number);
    return count;
}

/* A region's figures must agree with each other, but not with another region's. So the cells are
 * copied owner by owner, and the locks are let go in between. The process's own cells come last:
 * they have the kernel names and the wall time that the regions refer to. */
static bool copy_slices(Index *index, Recording *recording, Cell *copy) {
    Store *store = &recording->store;
    bool fits = true;
    for (size_t left = index->owners; left && fits;) {
        host_lock();
        recording_freeze(recording);
        fits = catch_up(index, store, 8 * SLICE_CELLS);
        bool ready = fits && index->indexed == store->used;
        for (size_t copied = 0; ready && left && copied < SLICE_CELLS;)
            copied += copy_owner(index, store, --left, copy);
        if (ready && !left)
            copy[0] = *cell_at(store, 0);
        recording_thaw(recording);
        host_unlock();
        if (left)
            pause_for(HAND_OVER_NS);
    }
    return fits;
}

int fht_store_copy(Recording *recording, Cell *copy, size_t capacity) {
    host_lock();
    Index index = {.owners = recording->tree.regions + 1, .indexed = 1, .capacity = capacity};
    host_unlock();
    if (!recording->store.used ||
        !(index.newest = calloc(index.owners + capacity, sizeof *index.newest)))
        return ENOMEM;
    index.before = index.newest + index.owners;
    bool fits = copy_slices(&index, recording, copy);
    free(index.newest);
    return fits ? 0 : ENOSPC;
}
