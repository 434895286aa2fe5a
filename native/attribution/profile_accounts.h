/* Gives the profile its GPU side: each stack's kernels, and whether the GPU had work at a sample.
 */
#pragma once
#include "attribution/kernel_names.h"
#include "attribution/launch.h"
#include "stacks/profile_rows.h"

typedef struct {
    ProfileAim aim;
    RowKey key;
    uint32_t thread;
    int64_t at_ns, ns;
} Sample;

/* The samples that wait for the GPU's times. One thread at a time adds them, and one reads them. */
enum { WAITING_SAMPLES = 1 << 14 };
typedef struct {
    Sample ring[WAITING_SAMPLES];
    _Atomic uint64_t head, tail;
} SampleLog;

/* Of a sample that finds no room, it stays unknown whether the GPU had work. */
void sample_log_add(SampleLog *log, Sample sample);

/* Read the samples up to `horizon_ns`. The GPU's work is known from `known_from_ns` on. */
void profile_watch(SampleLog *log, const GpuTime *time, Threads *threads, int64_t known_from_ns,
                   int64_t horizon_ns);

/* `process` is the latest LOG_RESTART. */
void profile_add_launch(KernelNames *names, const LogEntry *process, const Launch *launch,
                        Owners owners);
