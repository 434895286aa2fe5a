/* The thread that samples the program's stacks. It sends no signal, and needs no lock of the
 * interpreter's. It is stopped around a fork, because Python warns of a fork beside any thread. */
#pragma once
#include "core/recording.h"
#include "stacks/frame_reader.h"

/* The share of a core that sampling may take. */
extern _Atomic double sampling_budget;

/* Sample into this recording from now on, or stop if it is NULL. `cores` is how many the process
 * can use. Returns NULL, or why the system allows no sampling. */
EXPORTED const char *fht_sampler_aim(Recording *recording, const FrameReader *reader, double cores);

/* Go on after a fork. */
EXPORTED void fht_sampler_resume(void);

/* Book the threads' time up to now. */
EXPORTED void fht_sampler_flush(void);

/* The calling thread begins or ends a garbage collection. */
EXPORTED void fht_sampler_note_collection(bool begins);
