/* Samples the interpreter's threads, and books each one's time to what it was found doing. All of
 * it needs the sampler's lock. */
#pragma once
#include "core/recording.h"
#include "stacks/frame_reader.h"

/* The thread that is collecting garbage, or 0. It needs no lock. */
extern _Atomic uint32_t collecting_thread;

/* Forget all threads. Their time counts from now on, and goes to the recording. */
void samples_begin(Recording *recording, const FrameReader *reader);

typedef struct {
    int64_t next_ns; /* when the next thread is due, which may be at once */
    bool met_ready;  /* some thread was ready to run, but had no core */
} Round;

/* Sample the threads that are due. */
Round samples_take(void);

/* Say now and then whether the process uses all its cores. If so, its threads may lack some. */
void samples_note_load(bool is_full);

/* Book each thread's time since its latest sample as that sample's. */
void samples_flush(void);

/* The calling thread is about to fork, and no sample will be taken until samples_end_fork(). */
void samples_begin_fork(int64_t began_ns);

/* Returns the time that the fork took. */
int64_t samples_end_fork(void);
