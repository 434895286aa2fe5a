#include "cupti/activity_setup.h"

#include "base/clock.h"
#include "cupti/host_calls.h"
#include "listener/driver_hooks.h"
#include "base/tsc_clock.h"

/* CUPTI numbers the functions of each domain below this. */
enum { MOST_FUNCTIONS = 2048 };

static unsigned char known_roles[3][MOST_FUNCTIONS];
static int former_thread_ids;
static bool avoids_callbacks;
bool cupti_records_calls;

static const int call_kinds[] = {RECORD_DRIVER, RECORD_RUNTIME, 0};
static const int work_kinds[] = {RECORD_OVERHEAD, RECORD_KERNEL,    RECORD_COPY,
                                 RECORD_MEMSET,   RECORD_PEER_COPY, 0};

Role cupti_role(const ApiRecord *record) {
    if (record->kind == RECORD_INTERNAL_LAUNCH)
        return ROLE_LAUNCH;
    int domain = record->kind == RECORD_DRIVER ? DOMAIN_DRIVER : DOMAIN_RUNTIME;
    return record->function < MOST_FUNCTIONS ? known_roles[domain][record->function] : ROLE_NONE;
}

static uint64_t host_clock(void) {
    static _Thread_local TscClock own;
    return tsc_now_ns(&own);
}

static uint64_t default_clock(void) {
    return read_clock(CLOCK_REALTIME);
}

static void choose_functions(int domain, bool for_callbacks) {
    for (uint32_t function = 1; function < MOST_FUNCTIONS; function++) {
        const char *name = NULL;
        if (cupti.function_name(domain, function, &name) != RESULT_OK || !name)
            continue;
        Role role = queueing_role_of(name);
        known_roles[domain][function] = role;
        if (for_callbacks && role && domain == DOMAIN_DRIVER)
            cupti_listen_to(domain, function);
        else if (!for_callbacks && !role && cupti.enable_function[domain])
            cupti.enable_function[domain](function, 0);
    }
}

static int enable(const int *kinds) {
    int error = 0;
    while (*kinds && !error)
        error = cupti.enable(*kinds++);
    return error;
}

static void disable(const int *kinds) {
    while (*kinds)
        cupti.disable(*kinds++);
}

/* Enabling single functions gives no records. Enabling all, and then disabling the rest, does. */
static int follow_calls(bool by_callbacks) {
    int error = by_callbacks ? 0 : enable(call_kinds);
    if (!error) {
        cupti_records_calls = !by_callbacks;
        choose_functions(DOMAIN_DRIVER, by_callbacks);
        choose_functions(DOMAIN_RUNTIME, by_callbacks);
    }
    return error;
}

void cupti_record_calls(void) {
    avoids_callbacks = avoids_callbacks || follow_calls(false) == RESULT_OK;
}

void cupti_send_canary(int kind) {
    cupti.enable_and_dump(kind);
    cupti.disable(kind);
}

/* Host calls are enabled before GPU work and disabled after it, so that all work has its host
 * call. */
int cupti_start(BufferRequest request, BufferReturn complete) {
    cupti.flush(FLUSH_FORCED); /* an earlier client's buffer must not take our records */
    int error = cupti.get_thread_ids(&former_thread_ids);
    if (error || (error = cupti.set_buffers(request, complete)))
        return error;
    bool is_subscribed = cupti_subscribe(host_calls_callback) == RESULT_OK;
    bool uses_callbacks = is_subscribed && !avoids_callbacks && !driver_was_hooked_late;
    error = cupti.set_thread_ids(THREAD_ID_SYSTEM) ?: cupti.set_clock(host_clock);
    error = error ?: follow_calls(uses_callbacks);
    if (!error) {
        cupti.enable(RECORD_INTERNAL_LAUNCH); /* these are rare, so a failure is ignored */
        error = enable(work_kinds);
    }
    if (error)
        cupti_stop();
    return error;
}

void cupti_stop(void) {
    disable(work_kinds);
    disable(call_kinds);
    cupti.disable(RECORD_INTERNAL_LAUNCH);
    cupti.flush(FLUSH_FORCED);
    cupti.set_clock(default_clock);
    cupti.set_thread_ids(former_thread_ids);
    cupti_unsubscribe();
}

void cupti_forget_setup(void) {
    avoids_callbacks = false;
}
