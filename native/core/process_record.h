/* The JSON record of a process that Python has not described. */
#pragma once
#include "core/launchers.h"
#include "core/recording.h"

typedef struct {
    const char *mode, *mode_reason; /* the second may be NULL */
    const char *nvtx;               /* as fht_nvtx_outcome */
    Launcher launcher;
    bool is_worker, has_blas_hooks, is_heard_late;
    int64_t age_ns; /* 0 until it ends */
} ProcessRecord;

/* It adds the settings, the machine and the program's name. The thread must be in the C locale. */
void process_record_save(Recording *recording, const ProcessRecord *record);
