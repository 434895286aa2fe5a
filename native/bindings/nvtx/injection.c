/* NVTX asks getenv() which library to load. `run` sets that variable, since it traces all processes
 * below it. Elsewhere a child would inherit it untraced, so we answer in getenv's place. */
#define _GNU_SOURCE
#include "bindings/nvtx/injection.h"

#include <dlfcn.h>

#include "bindings/blas/hooks.h"
#include "bindings/nvtx/ranges.h"
#include "core/process.h"
#include "generated/environment.h"
#include "generated/layout.h"

/* The loader knows a library that it has loaded by this name alone. */
#define OWN_LIBRARY "libfhelium_trace.so"

/* Our own import of it may lead through the executable's, and so back to the function below. */
static char *(*_Atomic real_getenv)(const char *);

static char *getenv_for_nvtx(const char *name) {
    char *value = real_getenv(name);
    return (value && *value) || strcmp(name, NVTX_TOOL_VARIABLE) ? value : OWN_LIBRARY;
}

static void *replace_getenv(const Import *import) {
    return import->is_data || strcmp(import->name, "getenv") ? NULL : getenv_for_nvtx;
}

static void note_outcome(void) {
    const char *tool = getenv(NVTX_TOOL_VARIABLE) ?: "";
    fht_nvtx_outcome = *tool && strcmp(basename(tool), OWN_LIBRARY) ? NVTX_TAKEN : NVTX_HEARD;
}

static void follow_run(void) {
    const char *every = getenv(RUN_NVTX_VARIABLE);
    if (every)
        note_outcome();
    ranges_configure(every ? &(Site){.device = DEVICE_CURRENT, .every = atoll(every)} : NULL);
}

/* Binaries keep finding us after a switch off: one that finds no tool never asks again. */
bool fht_nvtx_switch(const Site *model) {
    if (!model) {
        follow_run();
        return true;
    }
    real_getenv = dlsym(RTLD_NEXT, "getenv");
    if (!real_getenv || !hooks_also_replace(replace_getenv))
        return false;
    note_outcome();
    ranges_configure(model);
    return true;
}

__attribute__((constructor(103))) static void on_load(void) {
    if (getenv(RUN_NVTX_VARIABLE))
        follow_run();
}
