/* This process's one store file. It is mapped from a private folder on a local file system, and
 * only copied to the output directory: a mapping of a file there would stall the program whenever
 * that file system does, and kill it with SIGBUS if the file were cut short. The process locks both
 * files for as long as it lives.
 *
 * If the file cannot grow, the store moves to the next local place. If no place takes it, it stays
 * in memory, where the copier still reads it, and a note beside its files tells readers why.
 *
 * An int result is 0, or the errno of the output directory. */
#pragma once
#include "core/store_copier.h"

typedef struct {
    const char *folder;             /* the name of the run's local folder; empty to have no file */
    const char *copies;             /* OUTPUT/RUN.live; empty to have no copy */
    bool is_private;                /* OUTPUT is made for this user alone */
    const char *tail;               /* the file is named PID-ID and this */
    unsigned long long id;          /* a forked child draws its own */
    void (*after_first_copy)(void); /* or NULL */
} StoreAim;

/* Say where the file goes. One that is open moves there. */
int store_file_aim(StoreAim aim);

/* Give the recording the file, unless it has it. This waits for the first copy, but briefly. */
EXPORTED int fht_store_file_open(Recording *recording);

/* Remove the mapped file, and if `with_copy` its copy too. */
EXPORTED void fht_store_file_close(bool with_copy);

uint64_t store_file_id(void);

/* Different on each call, in every process. */
uint64_t random_bits(void);

/* The user's folder in one of LOCAL_PLACES, to be freed. NULL if that place is not local, or if
 * someone else could write to the folder. */
char *local_base(int place);
enum { LOCAL_PLACE_COUNT = 2 };

/* The recording gets the file at the next store_file_attend(). */
EXPORTED void fht_store_file_promise(Recording *recording);

void store_file_attend(void);

static inline bool store_file_needs_attention(void) {
    return atomic_load_explicit(&copier_is_paused, memory_order_relaxed) ||
           atomic_load_explicit(&store_has_left_file, memory_order_relaxed);
}

/* For each entry and exit, with no lock held. */
static inline void store_file_attend_if_due(void) {
    if (store_file_needs_attention())
        store_file_attend();
}
