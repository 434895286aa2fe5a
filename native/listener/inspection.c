#include "listener/inspection.h"

#include <math.h>
#include <stdlib.h>

#include "base/locks.h"
#include "cuda/device.h"
#include "attribution/wakeup.h"

/* Events take room in a stream's queue, and a full queue blocks the program. So inspections take
 * turns among LANES lanes, and a lane is passed over while its latest is unfinished. */
enum { LANES = 128, POOL_INSPECTIONS = 1024, WAKEUP_INSPECTIONS = POOL_INSPECTIONS / 4 };

#define FAILED "a CUDA call failed while a launch was being timed"
#define OWN_CONTEXT "the program made its own CUDA context"

typedef struct Pool Pool;

struct Inspection {
    Pool *pool;
    CUevent start, end;
    _Atomic int64_t recorded_ns; /* 0 until `end` has been recorded */
    Inspection **lane;
    Inspection *next_free;
};

struct Pool {
    Device *device;
    ClockSync clock_sync; /* guarded by the lock in control.c */
    Inspection *free;
    int created;
    atomic_int in_use;
    Inspection inspections[POOL_INSPECTIONS];
};

const char *_Atomic inspection_problem;

/* Guards the pools and the lanes. It is held across quick driver calls, but no event record. */
FORK_SAFE_LOCK(pthread_mutex_t, lock);
static Pool *_Atomic pools[MAX_DEVICES];
static Inspection *lanes[LANES];
static unsigned turn;

static bool succeeds(int result) {
    if (result != CUDA_SUCCESS)
        inspection_problem = FAILED;
    return result == CUDA_SUCCESS;
}

static bool has_finished(const Inspection *inspection) {
    int result = inspection->recorded_ns ? driver_poll(inspection->end, 0) : CUDA_NOT_READY;
    return result != CUDA_NOT_READY && succeeds(result);
}

static Inspection *take_from(Pool *pool) {
    Inspection *inspection = pool->free;
    if (inspection) {
        pool->free = inspection->next_free;
        return inspection;
    }
    if (pool->created == POOL_INSPECTIONS)
        return NULL;
    inspection = &pool->inspections[pool->created++];
    inspection->pool = pool;
    bool is_made = succeeds(cuda.event_create(&inspection->start, EVENT_TIMING)) &&
                   succeeds(cuda.event_create(&inspection->end, EVENT_TIMING));
    return is_made ? inspection : NULL;
}

static Pool *pool_of(Device *device) {
    Pool *pool = pools[device->ordinal];
    if (!pool && (pool = calloc(1, sizeof *pool))) {
        pool->device = device;
        pools[device->ordinal] = pool;
    }
    return pool;
}

static Inspection *take(Device *device) {
    pthread_mutex_lock(&lock);
    Pool *pool = pool_of(device);
    Inspection **lane = &lanes[turn++ % LANES], *inspection = NULL;
    if (pool && (!*lane || has_finished(*lane)) && (inspection = take_from(pool))) {
        inspection->recorded_ns = 0;
        inspection->lane = lane;
        *lane = inspection;
        if (++pool->in_use == WAKEUP_INSPECTIONS)
            sem_post(&attribution_wakeup);
    }
    pthread_mutex_unlock(&lock);
    return inspection;
}

void inspection_release(Inspection *inspection) {
    pthread_mutex_lock(&lock);
    if (*inspection->lane == inspection)
        *inspection->lane = NULL;
    inspection->next_free = inspection->pool->free;
    inspection->pool->free = inspection;
    inspection->pool->in_use--;
    pthread_mutex_unlock(&lock);
}

/* An event can be recorded only on a stream of its own context. */
static bool is_of_context(CUstream stream, CUcontext context) {
    CUcontext own = context;
    return (stream <= STREAM_PER_THREAD || succeeds(cuda.stream_context(stream, &own))) &&
           own == context;
}

Inspection *inspection_begin(CUcontext context, CUstream stream) {
    if (inspection_problem || !context || !is_of_context(stream, context))
        return NULL;
    atomic_bool is_own = false;
    Device *device = device_of_context(context, &is_own);
    if (!device || !device_is_intact(device)) {
        inspection_problem = is_own ? OWN_CONTEXT : FAILED;
        return NULL;
    }
    Inspection *inspection = take(device);
    if (!inspection || succeeds(cuda.event_record(inspection->start, stream)))
        return inspection;
    inspection_release(inspection);
    return NULL;
}

bool inspection_end(Inspection *inspection, CUstream stream) {
    if (!succeeds(cuda.event_record(inspection->end, stream)))
        return false;
    inspection->recorded_ns = now_ns();
    return true;
}

void inspection_renew_clocks(void) {
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        Pool *pool = pools[ordinal];
        CUcontext popped;
        if (!pool || !pool->in_use)
            continue;
        if (!device_is_intact(pool->device)) {
            inspection_problem = FAILED;
        } else if (succeeds(cuda.context_push(pool->device->context))) {
            clock_sync_renew(&pool->clock_sync);
            cuda.context_pop(&popped);
        }
    }
}

bool inspection_read(const Inspection *inspection, EventTimes *times) {
    const ClockSync *clock_sync = &inspection->pool->clock_sync;
    float ms;
    if (inspection_problem || clock_sync_is_coming(clock_sync))
        return false;
    int result = cuda.event_elapsed(&ms, inspection->start, inspection->end);
    if (result == CUDA_NOT_READY || !succeeds(result))
        return false;
    *times = (EventTimes){llrint(ms * 1e6), .recorded_ns = inspection->recorded_ns};
    clock_sync_to_host(clock_sync, inspection->start, &times->began_ns);
    return true;
}

void inspection_reset(void) {
    pthread_mutex_lock(&lock);
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        free(atomic_exchange(&pools[ordinal], NULL));
    for (turn = LANES; turn;)
        lanes[--turn] = NULL;
    inspection_problem = NULL;
    pthread_mutex_unlock(&lock);
}
