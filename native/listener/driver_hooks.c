#define _GNU_SOURCE
#include "listener/driver_hooks.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/driver.h"
#include "hooks/exports.h"

#define REFUSED "the system does not let the driver's functions be hooked"

atomic_bool driver_was_hooked_late;

static const StubHandlers *_Atomic handlers;
static DriverHook *_Atomic hooks; /* on the heap, where no search for addresses looks */

void *fht_driver_stub_of(void *function) {
    const DriverHook *hook = hooks;
    while (hook && hook->target != function)
        hook = hook->next;
    return hook ? hook->stub : NULL;
}

static void *add_hook(void *target, DriverFunction function) {
    DriverHook *hook = function.role || function.form ? malloc(sizeof *hook) : NULL;
    if (!hook)
        return NULL;
    *hook = (DriverHook){function, target, .next = hooks};
    hook->stub = stub_take(handlers, hook);
    while (!atomic_compare_exchange_weak(&hooks, &hook->next, hook))
        ;
    return hook->stub;
}

static void *hook_export(const char *name, void *function) {
    return fht_driver_stub_of(function) ?: add_hook(function, driver_function_named(name));
}

/* The driver has only been seen to give exported addresses. Of any other, the version is not known,
 * so its arguments are not read. */
SELDOM void *driver_hooks_answer(const char *name, void *function) {
    void *stub = is_stub(function) ? function : fht_driver_stub_of(function);
    if (stub)
        return stub;
    DriverFunction named = driver_function_named(name);
    Form form = named.form >= FORM_HOLD ? named.form : FORM_OTHER;
    return add_hook(function, (DriverFunction){named.role, form, NO_STREAM}) ?: function;
}

/* Such a library keeps addresses of its own, which must not be changed under it. */
static bool has_other_interposer(void *library) {
    void *global = dlsym(RTLD_DEFAULT, "cuLaunchKernel"), *own = dlsym(library, "cuLaunchKernel");
    dlerror();
    return (global && !is_stub(global)) || (own && !is_stub(own));
}

static const char *hook_library(void *library, bool was_loaded) {
    int count;
    if (!exports_redirect(library, hook_export))
        return REFUSED;
    if (!was_loaded)
        return NULL;
    if (has_other_interposer(library))
        return "another tool had hooked the driver first";
    if (!exports_redirect_bound(library, fht_driver_stub_of))
        return REFUSED;
    int (*device_count)(int *) = dlsym(library, "cuDeviceGetCount");
    driver_was_hooked_late = device_count && device_count(&count) == CUDA_SUCCESS;
    return NULL;
}

const char *driver_hooks_install(const char *name, const StubHandlers *given) {
    static void *hooked;
    static const char *problem;
    void *loaded = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    void *library = loaded ?: dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    handlers = given;
    if (library && library != hooked)
        problem = hook_library(hooked = library, loaded);
    return library && fht_load_driver(name) ? problem : "there is no NVIDIA driver";
}
