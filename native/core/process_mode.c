#define _GNU_SOURCE
#include "core/process_mode.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "core/call_log.h"
#include "core/cuda_start.h"
#include "core/mode_switch.h"
#include "listener/copy_contents.h"

#define HASH_LIBRARY "libxxhash.so.0"

static const char *obstacle; /* why the driver is not heard */

/* One to a line: the loader's own choice, the toolkit's, and that of the wheels beside our package.
 * A CUPTI that is newer than the driver cannot work. */
static void list_candidates(FILE *list) {
    int driver = 0;
    Dl_info own;
    cuda.version(&driver);
    const char *homes[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    for (int major = earlier(driver / 1000, 13); major >= 12; major--) {
        fprintf(list, "libcupti.so.%d\n", major);
        for (size_t index = 0; index < sizeof homes / sizeof *homes; index++)
            if (homes[index])
                fprintf(list,
                        "%1$s/extras/CUPTI/lib64/libcupti.so.%2$d\n%1$s/lib64/libcupti.so.%2$d\n",
                        homes[index], major);
        if (dladdr(&obstacle, &own))
            fprintf(list, "%.*s../../nvidia/%s/lib/libcupti.so.%d\n",
                    (int)(basename(own.dli_fname) - own.dli_fname), own.dli_fname,
                    major == 12 ? "cuda_cupti" : "cu13", major);
    }
}

static bool listens(const char *mode) {
    return !strcmp(mode, "auto") || !strcmp(mode, "exact");
}

void process_mode_begin(const char *mode, const char *driver_library) {
    if (!listens(mode) || !cuda.loaded || (obstacle = fht_listener_install(driver_library)))
        return;
    fht_contents_load(HASH_LIBRARY);
    char *candidates = strcmp(mode, "exact") ? NULL : WRITTEN_TO(list, list_candidates(list));
    fht_cuda_start_await(candidates ? MODE_EXACT : MODE_AUTO, candidates ?: "");
    free(candidates);
    if (fht_mode_status().is_late)
        cuda_start_now();
}

const char *process_mode_outcome(const char *wanted, const char **reason) {
    *reason = obstacle ?: fht_mode_status().problem;
    if (*reason || (listens(wanted) && !cuda.loaded))
        return "sampled";
    if (strcmp(wanted, "exact") || !call_log_on || control_mode == MODE_EXACT)
        return wanted;
    *reason = "CUPTI could not be started; if it is missing, set CUDA_HOME";
    return "auto";
}
