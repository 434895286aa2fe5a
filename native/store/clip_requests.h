/* The stretches that are to become clips, until clips.c has cut them. Any thread may call these
 * functions. No other lock is taken inside theirs. */
#pragma once
#include "store/clip_spans.h"
#include "store/region_stats.h"

enum { CLIPS = LOOP_CLIPS + CLIPPED_REGIONS * CLIPS_A_REGION };

typedef struct {
    uint32_t owner, thread;
    int slot;          /* which of the owner's clips it replaces. The typical ones come first */
    int64_t weight_ns; /* the owner's time so far. The heaviest owners keep their clips */
    int64_t from_ns, until_ns; /* a region's clip goes on until the work of this stretch has run */
} ClipRequest;

typedef struct {
    Stretch stretch;
    uint32_t owner;
    uint64_t serial;   /* 0 if nothing is asked for */
    uint64_t position; /* spans_added() as it was asked for */
} PendingClip;

typedef struct {
    Stats *process;
    uint64_t generation;
    int64_t heard_from_ns, heard_until_ns;
    bool is_estimate;
} ClipAim;

/* From now on, clips go to the store of `process`, which may be NULL. */
void clips_begin(Stats *process, uint64_t generation);

void clips_ask(ClipRequest request);

/* The spans hold all GPU work that was launched in this stretch. */
void clips_note_heard(int64_t from_ns, int64_t until_ns, bool is_estimate);

/* Set when a clip is asked for or stays pending. Whoever looks at them all clears it first. */
extern atomic_bool clips_may_be_pending;

PendingClip clips_pending(int clip, ClipAim *aim);

/* Drop that request or update it, unless a newer one has replaced it. */
void clips_settle(int clip, PendingClip asked, bool is_done);
