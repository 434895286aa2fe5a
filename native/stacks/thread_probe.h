/* Asks the system whether a thread of this process is running, and if not, why. */
#pragma once
#include "stacks/frame_reader.h"
#include "store/layout.h"

/* One for each thread, which starts zeroed. */
typedef struct {
    /* Sums that decay with age: the thread's CPU time, and the time of the samples that found it on
     * a core, ready to run, and asleep. */
    double used_ns, running_ns, ready_ns, asleep_ns;
    bool was_ready; /* at its latest sample */
} CoreUse;

/* What has been read of a thread for one sample. */
typedef struct {
    uint32_t id;
    bool is_on_core;
    int64_t ns, used_ns; /* since the previous sample: the wall time, and the thread's CPU time */
} ThreadReading;

/* 0 once the thread has ended. */
int64_t probe_cpu_ns(uint32_t id);

/* One of DOING_RUNNING to DOING_UNEXPLAINED. `draw` is random, from 0 to 1. Only one thread may
 * call this, from within run_apart(). */
enum Doing probe_state(CoreUse *use, ThreadReading reading, const FrameReader *reader, double draw);

/* In place of a sample, for a thread whose CPU clock has stood still for this long. */
void probe_note_sleep(CoreUse *use, int64_t ns);

/* Of the time in which the process's other threads, such as a BLAS pool's, were awake since the
 * previous call, the share in which they waited for a core. 0 if they mostly slept. */
double probe_helpers_wait(bool (*is_sampled)(uint32_t id));

/* That thread is about to end, and its descriptors with it. */
void probe_forget_files(void);
