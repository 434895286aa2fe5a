/* Keeps the store's copy in the output directory up to date. Only a thread of its own touches that
 * directory, so a slow one stalls no region. An int result is 0 or an errno. */
#pragma once
#include "core/recording.h"

typedef struct {
    Recording *recording; /* NULL to have no copy */
    char *path, *mark;    /* the copier frees these. `mark`, if any, is made once the copy exists */
    bool is_private;      /* the output directory is made for this user alone */
    void (*after_first_copy)(void); /* or NULL */
} CopyAim;

/* Remove the former copy, and make this one. It waits at most `patience_ns` for that. */
int copier_aim(CopyAim aim, int64_t patience_ns);

/* Bring the copy up to date, waiting at most EXIT_WAIT_S. */
EXPORTED int fht_copier_flush(bool has_ended);

/* Why no local place takes the store, or 0. The note beside a store's `path` tells readers that. */
extern atomic_int unmapped_error;
bool note_if_unmapped(const char *path);

/* The thread ends when the store no longer changes, so that it keeps no process alive. It also ends
 * for a fork, because Python warns of a fork beside threads. The next entry or exit resumes it. */
extern atomic_bool copier_is_paused;
void copier_resume(void);

/* End the thread, as before a fork. The next call of a region starts it again. */
void copier_pause(void);
