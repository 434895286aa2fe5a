/* Copies chosen stretches of the latest spans into the store, as clips. A stretch is first asked
 * for, and is cut once all its spans have come in. Any thread may call these functions. */
#pragma once
#include "store/region_stats.h"

typedef struct {
    uint32_t owner, thread;
    int slot;          /* which of the owner's clips it replaces. The typical ones come first */
    int64_t weight_ns; /* the owner's time so far. The heaviest owners keep their clips */
    int64_t from_ns, until_ns; /* a region's clip goes on until the work of this stretch has run */
} ClipRequest;

/* From now on, clips go to the store of `process`, which may be NULL. */
void clips_begin(Stats *process, uint64_t generation);

void clips_ask(ClipRequest request);

/* The spans hold all GPU work that was launched in this stretch. */
void clips_note_heard(int64_t from_ns, int64_t until_ns, bool is_estimate);

/* Cut the clips that are complete. No more GPU work will come from before `heard_until_ns`; 0 takes
 * that time from clips_note_heard(). With `is_urgent`, the others are cut too, for the time being.
 * It takes device_stats_lock. Returns whether it cut any. */
bool clips_cut(int64_t heard_until_ns, bool is_urgent);
