#include "cupti/api_callbacks.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/pages.h"
#include "base/threads.h"
#include "cupti/polling.h"
#include "cupti/roles.h"
#include "cupti/tsc_clock.h"
#include "cupti/wakeup.h"

/* Enough for seconds of launching. Only the part that is used takes memory. */
enum { MOST_CALLS = 1 << 18, WAKEUP_CALLS = 1 << 14 };

/* A thread's outermost CUDA call. Calls nest, because the runtime's functions call the driver's. */
typedef struct {
    uint64_t epoch;
    ApiRecord call; /* `kind` is 0 between calls */
} Caller;

/* Guards the three below. It is the innermost lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ApiRecord *filling, *spare;
static ApiCalls collected;

static _Atomic uint64_t epoch; /* counts beginnings and ends, so it is odd while recording */

bool api_callbacks_begin(void) {
    pthread_mutex_lock(&lock);
    filling = filling ?: pages_map(MOST_CALLS * sizeof *filling);
    spare = spare ?: pages_map(MOST_CALLS * sizeof *spare);
    collected = (ApiCalls){0};
    bool ready = filling && spare;
    pthread_mutex_unlock(&lock);
    epoch += ready;
    return ready;
}

void api_callbacks_end(void) {
    epoch += epoch % 2;
}

static void add(const ApiRecord *call, bool is_stuck) {
    pthread_mutex_lock(&lock);
    collected.is_stuck |= is_stuck;
    if (!filling || collected.count == MOST_CALLS)
        collected.dropped++;
    else
        filling[collected.count++] = *call;
    if (collected.count == WAKEUP_CALLS)
        sem_post(&attribution_wakeup);
    pthread_mutex_unlock(&lock);
}

void api_callback(void *unused, int domain, uint32_t function, const CallbackData *data) {
    static _Thread_local Caller own;
    Caller *caller = &own;
    ApiRecord *call = &caller->call;
    uint64_t current_epoch = epoch;
    if (current_epoch % 2 == 0)
        return;
    if (caller->epoch != current_epoch)
        *caller = (Caller){current_epoch, {.thread = os_thread_id()}};
    uint32_t kind = domain == DOMAIN_DRIVER ? RECORD_DRIVER : RECORD_RUNTIME;
    if (known_roles[domain][function] == ROLE_POLL) {
        int64_t began_ns = data->site == SITE_EXIT && !call->kind ? polling_note(data) : 0;
        if (began_ns)
            add(&(ApiRecord){kind, function, began_ns, tsc_now_ns(), .thread = call->thread},
                false);
    } else if (data->site == SITE_ENTRY && !call->kind) {
        call->kind = kind;
        call->function = function;
        call->start = tsc_now_ns();
        int64_t staged_ns = polling_interrupt(known_roles[domain][function], call->start);
        if (staged_ns)
            add(&(ApiRecord){kind, STAGING_FUNCTION, staged_ns, call->start,
                             .thread = call->thread},
                false);
    } else if (data->site == SITE_EXIT && call->kind == kind && call->function == function) {
        bool is_stuck = data->correlation && call->correlation == data->correlation;
        call->correlation = data->correlation;
        call->end = tsc_now_ns();
        add(call, is_stuck);
        call->kind = 0;
    }
}

ApiCalls api_callbacks_take(void) {
    pthread_mutex_lock(&lock);
    ApiCalls taken = collected;
    ApiRecord *full = filling;
    taken.calls = full;
    filling = spare;
    spare = full;
    collected = (ApiCalls){0};
    pthread_mutex_unlock(&lock);
    return taken;
}

void api_callbacks_clear(void) {
    pthread_mutex_lock(&lock);
    pages_unmap(filling, MOST_CALLS * sizeof *filling);
    pages_unmap(spare, MOST_CALLS * sizeof *spare);
    filling = spare = NULL;
    collected = (ApiCalls){0};
    pthread_mutex_unlock(&lock);
}

void api_callbacks_after_fork(void) {
    pthread_mutex_init(&lock, NULL);
    api_callbacks_end();
}
