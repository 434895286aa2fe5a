#include "cupti/library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/clock.h"
#include "cupti/api_callbacks.h"
#include "cupti/tsc_clock.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { MOST_FUNCTIONS = 2048 };
/* CUDA 12 counts its versions from 18, and later ones as 130000 and so on. */
enum { OLDEST_VERSION = 18, FIRST_UNKNOWN_VERSION = 140000 };

Cupti cupti;
static uint8_t roles[3][MOST_FUNCTIONS]; /* by domain and function */
static int former_thread_ids;
static void *subscriber;
static bool is_subscribed, avoids_callbacks;

static const int call_kinds[] = {RECORD_DRIVER, RECORD_RUNTIME};
static const int work_kinds[] = {RECORD_OVERHEAD, RECORD_KERNEL, RECORD_COPY, RECORD_MEMSET,
                                 RECORD_PEER_COPY};

/* Functions are recognised by their names, because each CUDA version adds some. The first match
 * wins. */
static const struct {
    const char *word;
    Role role;
} words[] = {
    {"Node", ROLE_NONE},
    {"HostFunc", ROLE_NONE},
    {"Get", ROLE_NONE},
    {"GraphLaunch", ROLE_GRAPH_LAUNCH},
    {"Launch", ROLE_LAUNCH},
    {"Memset", ROLE_LAUNCH},
    {"Memcpy", ROLE_COPY},
    {"Synchronize", ROLE_WAIT},
    {"FreeAsync", ROLE_ALLOCATE},
    {"Free", ROLE_FREE},
    {"Malloc", ROLE_ALLOCATE},
    {"MemAlloc", ROLE_ALLOCATE},
    {"HostAlloc", ROLE_ALLOCATE},
    {"HostRegister", ROLE_ALLOCATE},
    {"HostUnregister", ROLE_ALLOCATE},
    {"MemCreate", ROLE_ALLOCATE},
    {"MemRelease", ROLE_ALLOCATE},
    {"MemMap", ROLE_ALLOCATE},
    {"MemUnmap", ROLE_ALLOCATE},
    {"MemSetAccess", ROLE_ALLOCATE},
    {"ModuleLoad", ROLE_LOAD},
    {"LibraryLoad", ROLE_LOAD},
};

static Role role_of(const char *name) {
    for (size_t index = 0; index < COUNT(words); index++)
        if (strstr(name, words[index].word))
            return words[index].role == ROLE_COPY && strstr(name, "Async") ? ROLE_ASYNC_COPY
                                                                           : words[index].role;
    return ROLE_NONE;
}

Role cupti_role(const ApiRecord *record) {
    if (record->kind == RECORD_INTERNAL_LAUNCH)
        return ROLE_LAUNCH;
    int domain = record->kind == RECORD_DRIVER ? DOMAIN_DRIVER : DOMAIN_RUNTIME;
    return record->function < MOST_FUNCTIONS ? roles[domain][record->function] : ROLE_NONE;
}

const char *cupti_load(const char *path) {
    avoids_callbacks = false;
    void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return dlerror();
#define FIND(field, symbol) (*(void **)&cupti.field = dlsym(handle, symbol))
    FIND(enable_function[DOMAIN_DRIVER], "cuptiActivityEnableDriverApi");
    FIND(enable_function[DOMAIN_RUNTIME], "cuptiActivityEnableRuntimeApi");
    bool whole = FIND(version, "cuptiGetVersion") && FIND(subscribe, "cuptiSubscribe") &&
                 FIND(unsubscribe, "cuptiUnsubscribe") && FIND(timestamp, "cuptiGetTimestamp") &&
                 FIND(set_clock, "cuptiActivityRegisterTimestampCallback") &&
                 FIND(get_thread_ids, "cuptiGetThreadIdType") &&
                 FIND(set_thread_ids, "cuptiSetThreadIdType") &&
                 FIND(set_buffers, "cuptiActivityRegisterCallbacks") &&
                 FIND(enable, "cuptiActivityEnable") && FIND(disable, "cuptiActivityDisable") &&
                 FIND(enable_and_dump, "cuptiActivityEnableAndDump") &&
                 FIND(enable_callback, "cuptiEnableCallback") &&
                 FIND(function_name, "cuptiGetCallbackName") &&
                 FIND(flush, "cuptiActivityFlushAll") &&
                 FIND(next_record, "cuptiActivityGetNextRecord") &&
                 FIND(dropped, "cuptiActivityGetNumDroppedRecords") &&
                 FIND(context_id, "cuptiGetContextId") && FIND(stream_id, "cuptiGetStreamIdEx");
#undef FIND
    uint32_t version = 0;
    if (!whole || cupti.version(&version) || version < OLDEST_VERSION ||
        version >= FIRST_UNKNOWN_VERSION)
        return "it is not the CUPTI of CUDA 12 or 13";
    return NULL;
}

bool cupti_is_taken(void) {
    void *trial;
    int result = cupti.subscribe(&trial, api_callback, NULL);
    if (result == RESULT_OK)
        cupti.unsubscribe(trial);
    return result == RESULT_TAKEN;
}

static uint64_t default_clock(void) {
    return read_clock(CLOCK_REALTIME);
}

static void choose_functions(int domain, bool for_callbacks) {
    const char *name;
    for (uint32_t function = 1; function < MOST_FUNCTIONS; function++) {
        if (cupti.function_name(domain, function, &name) != RESULT_OK || !name)
            continue;
        Role role = roles[domain][function] = role_of(name);
        if (for_callbacks && role)
            cupti.enable_callback(1, subscriber, domain, function);
        else if (!for_callbacks && !role && cupti.enable_function[domain])
            cupti.enable_function[domain](function, 0);
    }
}

static int enable(const int *kinds, size_t count) {
    int error = 0;
    while (count-- && !error)
        error = cupti.enable(*kinds++);
    return error;
}

static void disable(const int *kinds, size_t count) {
    while (count--)
        cupti.disable(*kinds++);
}

/* Enabling single functions gives no records. Enabling all, and then disabling the rest, does. */
static int follow_calls(bool by_callbacks) {
    int error = by_callbacks ? 0 : enable(call_kinds, COUNT(call_kinds));
    if (!error) {
        choose_functions(DOMAIN_DRIVER, by_callbacks);
        choose_functions(DOMAIN_RUNTIME, by_callbacks);
    }
    return error;
}

void cupti_record_calls(void) {
    if (!avoids_callbacks && follow_calls(false) == RESULT_OK) {
        avoids_callbacks = true;
        api_callbacks_end();
    }
}

void cupti_send_canary(int kind) {
    cupti.enable_and_dump(kind);
    cupti.disable(kind);
}

void cupti_release(void) {
    api_callbacks_end();
    if (is_subscribed)
        cupti.unsubscribe(subscriber);
    is_subscribed = false;
}

/* Host calls are enabled before GPU work and disabled after it, so that all work has its host
 * call. */
int cupti_start(BufferRequest request, BufferReturn complete) {
    cupti.flush(FLUSH_FORCED); /* an earlier client's buffer must not take our records */
    int error = cupti.get_thread_ids(&former_thread_ids);
    if (error || (error = cupti.set_buffers(request, complete)))
        return error;
    is_subscribed = cupti.subscribe(&subscriber, api_callback, NULL) == RESULT_OK;
    bool uses_callbacks = is_subscribed && !avoids_callbacks && api_callbacks_begin();
    error = cupti.set_thread_ids(THREAD_ID_SYSTEM) ?: cupti.set_clock(tsc_now_ns);
    error = error ?: follow_calls(uses_callbacks);
    if (!error) {
        cupti.enable(RECORD_INTERNAL_LAUNCH); /* these are rare, so a failure is ignored */
        error = enable(work_kinds, COUNT(work_kinds));
    }
    if (error)
        cupti_stop();
    return error;
}

void cupti_stop(void) {
    disable(work_kinds, COUNT(work_kinds));
    disable(call_kinds, COUNT(call_kinds));
    cupti.disable(RECORD_INTERNAL_LAUNCH);
    cupti.flush(FLUSH_FORCED);
    cupti.set_clock(default_clock);
    cupti.set_thread_ids(former_thread_ids);
    cupti_release();
}
