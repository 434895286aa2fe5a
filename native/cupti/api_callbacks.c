#define _GNU_SOURCE
#include "cupti/api_callbacks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cupti/activity_buffers.h"
#include "cupti/tsc_clock.h"

/* Seconds of launching. Only the part that is used takes memory. */
enum { MOST_CALLS = 1 << 18, BELL_CALLS = 1 << 14 };

/* A thread's outermost call: the runtime's functions call the driver's. */
typedef struct {
    uint64_t stint;
    ApiRecord call; /* `kind` is 0 between calls */
} Caller;

/* Guards the three below. It is the innermost lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ApiRecord *filling, *spare;
static Heard heard;

static _Atomic uint64_t stint; /* counts beginnings and ends, so it is odd while we listen */

bool listener_begin(void) {
    pthread_mutex_lock(&lock);
    filling = filling ?: malloc(MOST_CALLS * sizeof *filling);
    spare = spare ?: malloc(MOST_CALLS * sizeof *spare);
    heard = (Heard){0};
    bool ready = filling && spare;
    pthread_mutex_unlock(&lock);
    stint += ready;
    return ready;
}

void listener_end(void) {
    stint += stint % 2;
}

static void add(const ApiRecord *call, bool is_stuck) {
    pthread_mutex_lock(&lock);
    heard.is_stuck |= is_stuck;
    if (heard.count == MOST_CALLS)
        heard.dropped++;
    else
        filling[heard.count++] = *call;
    if (heard.count == BELL_CALLS)
        sem_post(&fold_bell);
    pthread_mutex_unlock(&lock);
}

void listener_hear(void *unused, int domain, uint32_t function, const CallbackData *data) {
    static _Thread_local Caller own;
    Caller *caller = &own;
    ApiRecord *call = &caller->call;
    uint64_t now_in = stint;
    if (now_in % 2 == 0)
        return;
    if (caller->stint != now_in)
        *caller = (Caller){now_in, {.thread = syscall(SYS_gettid)}};
    uint32_t kind = domain == DOMAIN_DRIVER ? RECORD_DRIVER : RECORD_RUNTIME;
    if (data->site == SITE_ENTRY && !call->kind) {
        call->kind = kind;
        call->function = function;
        call->start = quick_now_ns();
    } else if (data->site == SITE_EXIT && call->kind == kind && call->function == function) {
        bool is_stuck = data->correlation && call->correlation == data->correlation;
        call->correlation = data->correlation;
        call->end = quick_now_ns();
        add(call, is_stuck);
        call->kind = 0;
    }
}

Heard listener_take(void) {
    pthread_mutex_lock(&lock);
    Heard taken = heard;
    ApiRecord *full = filling;
    taken.calls = full;
    filling = spare;
    spare = full;
    heard = (Heard){0};
    pthread_mutex_unlock(&lock);
    return taken;
}

void listener_after_fork_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    listener_end();
}
