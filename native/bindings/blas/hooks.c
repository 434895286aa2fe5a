#define _GNU_SOURCE
#include "bindings/blas/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/environment.h"
#include "base/warn.h"
#include "bindings/blas/blas_calls.h"
#include "bindings/blas/imports.h"
#include "core/process.h"
#include "core/settings.h"

typedef enum { HOOK_ROUTINE, HOOK_DLOPEN, HOOK_DLSYM } HookKind;

typedef struct {
    HookKind kind;
    void *_Atomic target;     /* NULL while the import is lazy and has not been resolved */
    Import lazy;              /* if it was */
    void *resolver;           /* what its slot held then */
    atomic_bool is_unchecked; /* its target came from a variable */
    atomic_bool is_wrong;     /* and was some other function */
    Function function;
} Hook;

static Hook hooks[STUB_COUNT];
static int hook_count;
static SpinLock lock; /* for adding hooks. Only the lock in shapes.c is taken inside it */
static atomic_bool has_deep_binding, may_use_gpu;

static bool parse(const char *name, HookKind *kind, Symbol *symbol) {
    *symbol = (Symbol){0};
    *kind = !strcmp(name, "dlopen")  ? HOOK_DLOPEN
            : !strcmp(name, "dlsym") ? HOOK_DLSYM
                                     : HOOK_ROUTINE;
    return *kind != HOOK_ROUTINE || symbol_parse(name, symbol);
}

static bool is_hook_for(const Hook *hook, const Import *import, void *target,
                        const Symbol *symbol) {
    const Symbol *own = &hook->function.symbol;
    return (import->is_lazy ? hook->lazy.slot == import->slot
                            : hook->target == target && !hook->lazy.slot) &&
           own->convention == symbol->convention && !strcmp(own->name, symbol->name);
}

/* Imports of one function share a stub, so that their addresses stay equal. */
static void *stub_for(const Import *import) {
    HookKind kind;
    Symbol symbol;
    void *value = *import->slot;
    if (!strncmp(import->name, "fhelium_", 8))
        may_use_gpu = true;
    if (!parse(import->name, &kind, &symbol) || is_stub(value))
        return NULL;
    if (symbol.convention == CALLED_CUBLAS)
        may_use_gpu = true;
    spin_lock(&lock);
    int number = 0;
    while (number < hook_count && !is_hook_for(&hooks[number], import, value, &symbol))
        number++;
    Hook *hook = &hooks[number];
    if (number == hook_count && number < STUB_COUNT &&
        (kind != HOOK_ROUTINE || function_init(&hook->function, &symbol))) {
        hook->kind = kind;
        hook->target = value;
        hook->is_unchecked = import->is_data;
        hook_count++;
    }
    bool has_hook = number < hook_count;
    if (has_hook && !import->is_data)
        hook->is_unchecked = hook->is_wrong = false;
    if (has_hook && import->is_lazy) {
        hook->lazy = *import;
        hook->resolver = value;
        hook->target = NULL;
    }
    spin_unlock(&lock);
    if (!has_hook)
        WARN_ONCE("there is no room for more hooks, so some calls of %s are not timed.",
                  import->name);
    return has_hook ? stub_address(number) : NULL;
}

static void hook_new_binaries(bool all) {
    int error = errno;
    imports_visit(stub_for, all);
    errno = error;
}

/* What the loader would bind a lazy import to, where that is certain: a definition in the global
 * scope, which comes first. An executable's own entry for a function that it imports is none. */
static void *resolve(const Hook *hook) {
    static _Thread_local bool is_resolving;
    const Import *import = &hook->lazy;
    if (is_resolving || (has_deep_binding && hook->kind == HOOK_ROUTINE))
        return NULL;
    is_resolving = true;
    int error = errno;
    void *found = dlsym(RTLD_DEFAULT, import->name);
    if (import->version && found != dlvsym(RTLD_DEFAULT, import->name, import->version))
        found = NULL;
    const ElfW(Sym) *symbol = NULL;
    if (!found)
        dlerror();
    else if (dladdr1(found, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
             symbol->st_shndx == SHN_UNDEF)
        found = NULL;
    errno = error;
    is_resolving = false;
    return found;
}

static void check_variable(Hook *hook) {
    Dl_info found;
    Symbol symbol;
    hook->is_wrong = !dladdr(hook->target, &found) || !found.dli_sname ||
                     !symbol_parse(found.dli_sname, &symbol) ||
                     strcmp(symbol.name, hook->function.symbol.name);
    hook->is_unchecked = false;
}

/* Where the loader looks depends on who calls it, unless the call has a plain path or a handle.
 * Only such a call may come from the stub. What another one loads is hooked at the next call of
 * either. */
static bool before_loader(const Hook *hook, StubCall *call) {
    const char *first = (const char *)call->registers[0];
    hook_new_binaries(false);
    if (hook->kind == HOOK_DLOPEN) {
        if (call->registers[1] & RTLD_DEEPBIND)
            has_deep_binding = true;
        return first && strchr(first, '/') && !strchr(first, '$');
    }
    call->notes[0] = (const void *)call->registers[1];
    return first != RTLD_DEFAULT && first != RTLD_NEXT &&
           symbol_parse(call->notes[0], &(Symbol){0});
}

/* Failing a certain target, the loader resolves the import and overwrites its slot. */
static bool before(StubCall *call) {
    Hook *hook = &hooks[call->stub];
    call->target = hook->target;
    if (!call->target && (call->target = resolve(hook)))
        hook->target = call->target;
    bool is_lazy = !call->target;
    call->target = call->target ?: hook->resolver;
    call->notes[0] = NULL;
    call->notes[1] = is_lazy ? hook : NULL;
    if (hook->kind != HOOK_ROUTINE)
        return before_loader(hook, call);
    if (hook->is_unchecked)
        check_variable(hook);
    bool is_wanted = fht_has_blas_hooks && !hook->is_wrong;
    return (is_wanted && blas_call_begin(&hook->function, call)) || is_lazy;
}

static void after(StubCall *call) {
    HookKind kind = hooks[call->stub].kind;
    void *result = (void *)call->registers[0];
    if (kind == HOOK_ROUTINE)
        blas_call_end(call);
    else if (kind == HOOK_DLSYM && result)
        call->registers[0] = (uintptr_t)(stub_for(&(Import){&result, call->notes[0]}) ?: result);
    if (call->notes[1] || kind == HOOK_DLOPEN)
        hook_new_binaries(call->notes[1]);
}

static void after_fork_in_child(void) {
    spin_unlock(&lock);
    shapes_after_fork();
}

static void prepare(void) {
    stub_handlers = (StubHandlers){before, after};
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

bool fht_blas_switch(const Site *model) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (HAS_STUBS && model) {
        pthread_once(&once, prepare);
        blas_calls_configure(model);
        hook_new_binaries(false);
    }
    fht_has_blas_hooks = HAS_STUBS && model;
    return HAS_STUBS;
}

/* Under `run --blas`, shells and launchers load this library too. They are left as they are. */
__attribute__((constructor(102))) static void on_load(void) {
    if (getenv(RUN_BLAS_VARIABLE) && fht_blas_switch(&(Site){0}) && may_use_gpu)
        process_begin_early();
}
