#define _GNU_SOURCE
#include "core/cuda_start.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/call_log.h"
#include "core/quick_calls.h"
#include "cupti/library.h"

#define VARIABLE "CUDA_INJECTION64_PATH"

void (*after_cupti_start)(void);

/* Guards the three below, and is held throughout a start. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Mode wanted;
static char *cupti_libraries;
static int hiders;

static const char *own_path(void) {
    Dl_info found;
    return dladdr(&lock, &found) ? found.dli_fname : NULL;
}

/* A parent process may have had another copy of this library. */
static bool is_ours(const char *path) {
    return own_path() && !strcmp(basename(path), basename(own_path()));
}

static void unset_variable(void) {
    const char *path = getenv(VARIABLE);
    if (path && is_ours(path))
        unsetenv(VARIABLE);
}

static bool set_variable(void) {
    char *path = own_path() ? realpath(own_path(), NULL) : NULL;
    bool is_set = path && !*(getenv(VARIABLE) ?: "") && (hiders || !setenv(VARIABLE, path, 1));
    free(path);
    return is_set;
}

static void cancel(void) {
    unset_variable();
    call_log_awaits_cuda = false;
    free(cupti_libraries);
    cupti_libraries = NULL;
}

bool fht_cuda_start_await(Mode mode, const char *candidates) {
    pthread_mutex_lock(&lock);
    cancel();
    wanted = mode;
    bool awaits = (cupti_libraries = strdup(candidates)) && set_variable();
    call_log_awaits_cuda = awaits;
    pthread_mutex_unlock(&lock);
    return awaits;
}

void fht_cuda_start_hide(bool is_hidden) {
    pthread_mutex_lock(&lock);
    hiders += is_hidden ? 1 : -(hiders > 0);
    unset_variable();
    if (call_log_awaits_cuda)
        set_variable();
    pthread_mutex_unlock(&lock);
}

void fht_cuda_start_cancel(void) {
    pthread_mutex_lock(&lock);
    cancel();
    pthread_mutex_unlock(&lock);
}

/* With `only_if_loaded`, it must be one that the program has loaded: a process must not have two.
 */
static bool load_cupti(bool only_if_loaded) {
    char *lines = strdup(cupti_libraries), *rest = lines;
    bool is_loaded = false;
    for (const char *path; !is_loaded && (path = strsep(&rest, "\n"));)
        is_loaded = *path && (!only_if_loaded || dlopen(path, RTLD_LAZY | RTLD_NOLOAD)) &&
                    !cupti_load(path);
    free(lines);
    return is_loaded;
}

/* If anything fails here, the binding tries again when a region first has a device, and learns why.
 */
int InitializeInjection(void) {
    pthread_mutex_lock(&lock);
    if (call_log_awaits_cuda && (load_cupti(true) || load_cupti(false)) && !control_start(wanted)) {
        quick_calls_promote();
        call_log_begin_with_cuda();
        if (after_cupti_start)
            after_cupti_start();
    }
    cancel();
    pthread_mutex_unlock(&lock);
    return 1;
}

void cuda_start_after_fork(void) {
    pthread_mutex_init(&lock, NULL);
    hiders = 0;
}
