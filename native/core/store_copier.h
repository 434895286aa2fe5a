/* Gives a recording its file, and keeps that file's copy in the output directory up to date
 * (local_stores.h). Only a thread of its own touches that directory, so a slow one stalls nothing.
 * A process has one such file at a time. Those functions that return int give 0 or an errno. */
#pragma once
#include "core/recording.h"

typedef struct {
    const char *path; /* OUTPUT/RUN.live/NAME.store */
    int owner_pid;   /* of the process that will save the run; until it ends, the run is going on */
    bool is_private; /* OUTPUT is made for this user alone */
    bool prunes;     /* and old runs are removed from it */
} StorePlace;

/* It waits for the first copy, but only briefly. After an error of the output directory, readers on
 * this machine still find the store. */
EXPORTED int fht_store_place(Recording *recording, StorePlace place);

/* Move the recording back into memory, and remove the mapped file. The copy stays. */
EXPORTED void fht_store_withdraw(Recording *recording);

/* Bring the copy up to date, waiting at most EXIT_WAIT_S. */
EXPORTED int fht_store_flush(void);

/* The thread ends when the store no longer changes, so that it keeps no process alive. It also ends
 * for a fork, because Python warns of a fork beside threads. Each entry and exit resumes it. */
extern atomic_bool copier_is_paused;
void copier_resume(void);

static inline void copier_resume_if_paused(void) {
    if (atomic_load_explicit(&copier_is_paused, memory_order_relaxed))
        copier_resume();
}
