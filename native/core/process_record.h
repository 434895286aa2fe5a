/* The JSON record of a process that Python has not described. */
#pragma once
#include "core/launchers.h"
#include "core/recording.h"
#include "core/settings.h"

typedef struct {
    uint64_t id;
    Settings settings;
    const char *mode, *mode_reason; /* the second may be NULL */
    Launcher launcher;
    bool is_worker, has_blas_hooks;
    int64_t epoch_ns; /* when it started, from 1970 */
    int64_t age_ns;   /* 0 until it ends */
} ProcessRecord;

/* It adds the machine and the program's name. The thread must be in the C locale. */
void process_record_save(Recording *recording, const ProcessRecord *record);
