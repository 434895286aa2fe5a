/* A routine's hook must not use the loader: the routine may be called while another thread holds
 * the loader's lock and waits. */
#define _GNU_SOURCE
#include "bindings/blas/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <stdlib.h>

#include "generated/environment.h"
#include "base/locks.h"
#include "base/warn.h"
#include "bindings/blas/blas_calls.h"
#include "hooks/imports.h"
#include "core/process.h"

typedef enum { HOOK_ROUTINE, HOOK_DLOPEN, HOOK_DLSYM } HookKind;

typedef struct {
    HookKind kind;
    void *stub;
    void *_Atomic target;    /* NULL while the import is lazy and has not been resolved */
    Import lazy;             /* if it was */
    void *resolver;          /* what its slot held then */
    atomic_bool is_doubtful; /* its target came from a variable, and may be some other function */
    atomic_bool is_new;      /* complete_hooks() has yet to see it */
    Function function;
} Hook;

static bool before(StubCall *call);
static void after(StubCall *call);
static const StubHandlers handlers = {before, after};

/* The rest of the stubs are left for the driver. */
enum { MOST_HOOKS = STUB_COUNT - 512 };

static Hook hooks[MOST_HOOKS];
static atomic_int count;
FORK_SAFE_LOCK(SpinLock, lock); /* for adding hooks. Only the lock in shapes.c is taken inside it */

static atomic_int hooked_imports; /* of routines */
static atomic_bool may_have_new_binaries;
static atomic_bool program_may_use_gpu; /* a binary imports cuBLAS or the C API */
static atomic_bool has_deep_binding;    /* a binary's own libraries come before the global scope */

static void *(*_Atomic also_replace)(const Import *);

/* What an import asks for. */
typedef struct {
    HookKind kind;
    Symbol symbol;
    bool is_called_by_lapack;
} Wanted;

static bool is_lapack(const char *binary) {
    return binary &&
           (!fnmatch("*/liblapack.so*", binary, 0) || !fnmatch("*/liblapack64.so*", binary, 0));
}

static bool is_for(const Hook *hook, const Import *import, const Wanted *wanted) {
    const Function *own = &hook->function;
    bool has_place = import->is_lazy ? hook->lazy.slot == import->slot
                                     : hook->target == *import->slot && !hook->lazy.slot;
    return has_place && hook->kind == wanted->kind &&
           own->is_called_by_lapack == wanted->is_called_by_lapack &&
           own->symbol.convention == wanted->symbol.convention &&
           own->symbol.has_wide_sizes == wanted->symbol.has_wide_sizes &&
           !strcmp(own->symbol.name, wanted->symbol.name);
}

/* Imports of one function share a hook, so that their addresses stay equal. */
static Hook *find_or_add(const Import *import, const Wanted *wanted) {
    for (int number = 0; number < count; number++)
        if (is_for(&hooks[number], import, wanted))
            return &hooks[number];
    Hook *hook = &hooks[count];
    if (count == MOST_HOOKS ||
        (wanted->kind == HOOK_ROUTINE &&
         !function_init(&hook->function, &wanted->symbol, wanted->is_called_by_lapack)))
        return NULL;
    hook->kind = wanted->kind;
    hook->target = *import->slot;
    hook->is_doubtful = hook->is_new = import->is_data;
    if (!(hook->stub = stub_take(&handlers, hook)))
        return NULL;
    count++;
    return hook;
}

/* NULL if the import is not hooked. */
static void *stub_for(const Import *import) {
    void *other = also_replace && import->binary ? also_replace(import) : NULL;
    if (other)
        return other;
    const char *name = import->name;
    Wanted wanted = {!strcmp(name, "dlopen")  ? HOOK_DLOPEN
                     : !strcmp(name, "dlsym") ? HOOK_DLSYM
                                              : HOOK_ROUTINE};
    if (!strncmp(name, "fhelium_", strlen("fhelium_")))
        program_may_use_gpu = true;
    if ((wanted.kind == HOOK_ROUTINE && !symbol_parse(name, &wanted.symbol)) ||
        is_stub(*import->slot))
        return NULL;
    if (wanted.symbol.convention == CALLED_CUBLAS)
        program_may_use_gpu = true;
    hooked_imports += wanted.kind == HOOK_ROUTINE;
    wanted.is_called_by_lapack = wanted.kind == HOOK_ROUTINE && is_lapack(import->binary);
    spin_lock(&lock);
    Hook *hook = find_or_add(import, &wanted);
    if (hook && !import->is_data)
        hook->is_doubtful = false;
    if (hook && import->is_lazy) {
        hook->lazy = *import;
        hook->resolver = *import->slot;
        hook->target = NULL;
        hook->is_new = true;
    }
    spin_unlock(&lock);
    if (!hook)
        WARN_ONCE("there is no room for more hooks, so some calls of %s are not timed.", name);
    return hook ? hook->stub : NULL;
}

/* A handle whose libraries are the local scope of some new imports. */
typedef struct {
    void *handle;     /* or NULL */
    bool has_all_new; /* else only its own binary is known to be among those */
    bool comes_first;
} LocalScope;

/* Returns whether the scope has the name. `*target` is NULL if the loader might take another
 * version, or if that is only an executable's entry for a function that it imports. */
static bool look_up(void *scope, const Import *import, void **target) {
    void *found = dlsym(scope, import->name);
    const ElfW(Sym) *symbol = NULL;
    if (found)
        dladdr1(found, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT);
    bool is_certain = found && !(symbol && symbol->st_shndx == SHN_UNDEF) &&
                      (!import->version || found == dlvsym(scope, import->name, import->version));
    *target = is_certain ? found : NULL;
    return found;
}

/* What the loader would bind a lazy import to, or NULL. */
static void *resolve(const Hook *hook, LocalScope scope) {
    const Import *import = &hook->lazy;
    void *target = NULL;
    if (scope.handle && !scope.has_all_new &&
        ((struct link_map *)scope.handle)->l_addr != import->base)
        scope.handle = NULL;
    if (has_deep_binding && !scope.has_all_new && hook->kind == HOOK_ROUTINE)
        return NULL;
    if (!(scope.comes_first && look_up(scope.handle, import, &target)) &&
        !look_up(RTLD_DEFAULT, import, &target) && scope.handle)
        look_up(scope.handle, import, &target);
    return target;
}

static bool is_its_routine(const Hook *hook) {
    Dl_info found;
    Symbol symbol;
    return dladdr(hook->target, &found) && found.dli_sname &&
           symbol_parse(found.dli_sname, &symbol) &&
           !strcmp(symbol.name, hook->function.symbol.name);
}

/* Use the loader to find the targets of new hooks, where they are certain. */
static void complete_hooks(LocalScope scope) {
    bool has_asked = false;
    for (Hook *hook = hooks; hook < hooks + count; hook++) {
        if (!hook->is_new || !atomic_exchange(&hook->is_new, false))
            continue;
        has_asked = true;
        if (!hook->target)
            hook->target = resolve(hook, scope);
        else if (hook->is_doubtful)
            hook->is_doubtful = !is_its_routine(hook);
    }
    if (has_asked)
        dlerror(); /* the program must not find our failures */
}

/* The loader has resolved a lazy import, and has written the target to its slot. */
static void take_back_slot(Hook *hook) {
    void *target = __atomic_exchange_n(hook->lazy.slot, hook->stub, __ATOMIC_ACQ_REL);
    if (!is_stub(target))
        hook->target = target;
}

static void hook_binaries(LocalScope scope) {
    int error = errno;
    may_have_new_binaries = false;
    if (imports_visit(stub_for)) {
        complete_hooks(scope);
        if (program_may_use_gpu)
            process_begin_early();
    }
    errno = error;
}

/* Where the loader looks depends on who calls it, unless the call has a plain path or a handle.
 * Only such a call may come from the stub. What another one loads is hooked at the next call of
 * either. */
static bool before_dlopen(StubCall *call) {
    const char *file = (const char *)call->registers[0];
    hook_binaries((LocalScope){0});
    call->flags = call->registers[1];
    if (call->flags & RTLD_DEEPBIND)
        has_deep_binding = true;
    may_have_new_binaries = true;
    return file && strchr(file, '/') && !strchr(file, '$');
}

/* The global scope comes first for every caller. */
static bool before_dlsym(StubCall *call) {
    void *handle = (void *)call->registers[0];
    hook_binaries((LocalScope){handle == RTLD_NEXT ? NULL : handle});
    call->name = (const char *)call->registers[1];
    return handle != RTLD_NEXT && symbol_parse(call->name, &(Symbol){0}) &&
           (handle != RTLD_DEFAULT || (!has_deep_binding && dlsym(RTLD_DEFAULT, call->name)));
}

/* Failing a certain target, the loader resolves the import and overwrites its slot. */
static bool before(StubCall *call) {
    Hook *hook = call->hook;
    call->target = hook->target;
    if ((call->is_lazy = !call->target))
        call->target = hook->resolver;
    if (hook->kind != HOOK_ROUTINE)
        return hook->kind == HOOK_DLOPEN ? before_dlopen(call) : before_dlsym(call);
    call->state = NULL;
    bool is_wanted = fht_has_blas_hooks && !hook->is_doubtful;
    return (is_wanted && blas_call_begin(&hook->function, call)) || call->is_lazy;
}

static void after(StubCall *call) {
    HookKind kind = ((Hook *)call->hook)->kind;
    void *result = (void *)call->registers[0];
    if (call->is_lazy)
        take_back_slot(call->hook);
    if (kind == HOOK_ROUTINE)
        blas_call_end(call);
    else if (!result)
        return; /* dlerror() has a message for the program */
    else if (kind == HOOK_DLSYM)
        call->registers[0] = (uintptr_t)(stub_for(&(Import){&result, call->name}) ?: result);
    else
        hook_binaries((LocalScope){result, true, call->flags & RTLD_DEEPBIND});
}

static void warn_of_unhooked_binaries(void) {
    int former = hooked_imports;
    if (may_have_new_binaries && fht_has_blas_hooks && imports_visit(stub_for) &&
        hooked_imports != former)
        print_warning(
            "BLAS calls of the last library that was loaded are not timed. Give dlopen its "
            "path with a '/', or call dlsym afterwards.");
}

bool fht_blas_switch(const Site *model) {
    static atomic_bool has_exit_handler;
    if (HAS_STUBS && model) {
        if (!atomic_exchange(&has_exit_handler, true))
            atexit(warn_of_unhooked_binaries);
        blas_calls_configure(model);
        hook_binaries((LocalScope){0});
    }
    fht_has_blas_hooks = HAS_STUBS && model;
    return HAS_STUBS;
}

bool hooks_also_replace(void *(*replace)(const Import *)) {
    if (HAS_STUBS && !atomic_exchange(&also_replace, replace)) {
        imports_visit_some("*", replace);
        hook_binaries((LocalScope){0});
    }
    return HAS_STUBS;
}

/* Under `run --blas`, shells and launchers load this library too. Nothing else starts in them. */
__attribute__((constructor(103))) static void on_load(void) {
    if (getenv(RUN_BLAS_VARIABLE))
        fht_blas_switch(&(Site){0});
}
