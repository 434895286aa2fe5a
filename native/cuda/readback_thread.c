#define _GNU_SOURCE
#include "cuda/readback_thread.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/threads.h"
#include "cuda/readback.h"
#include "cuda/idle_detection.h"

/* Turns come about 1,000 times a second, at uneven intervals so that they match no loop. */
#define SHORTEST_PAUSE_NS (250 * MICROSECOND)
#define PAUSE_SPREAD_NS (1400 * MICROSECOND)
/* A sample holds the driver's lock. A launch that meets it goes to sleep, for tens of microseconds,
 * which takes a launching thread up to 4% of its time. So unless a call wants close watch, only one
 * turn in this many takes a sample. SAMPLE_NS in runtime/thresholds.py goes with it. */
#define THINNING 8
/* Waking the thread costs the program a system call, so it lingers before it parks. */
#define IDLE_TURNS 20
#define PARKED_WITH_OPEN_CALLS_NS SECOND
/* See doze(). Work that follows a sleep goes unseen for an eighth of it at most. */
#define SLEEP_CHECK_NS (50 * MILLISECOND)
#define LONGEST_DOZE_NS (500 * MILLISECOND)
#define DOZE_DIVISOR 8
#define STOP_PATIENCE_NS (200 * MILLISECOND)
/* While we read events, a thread that records them without a pause contends with us for the
 * driver's locks, and loses twice what the reading would take it. So every so many calls, if its
 * queue has grown this long between two turns, it does the reading itself, and we only file.
 * That lasts while it does so again within the longest pause. */
#define CATCH_UP_PERIOD 32
#define TIGHT_LOOP_CALLS 128
#define SELF_SERVED_NS (SHORTEST_PAUSE_NS + PAUSE_SPREAD_NS)
#define SEED 0x9e3779b97f4a7c15

int64_t (*virtual_clock)(void);
atomic_bool resolver_samples;

/* Held for a whole turn, driver calls included, and so at times for long. Recording threads only
 * ever try it. It guards the anchors, the markers, the readings, the lanes' heads and `jitter`. */
static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t jitter = SEED;

static pthread_t thread;
static atomic_bool running, parked, stopping;
static sem_t bell;

/* A turn leaves a lane to a recording thread that is keeping up with it. */
static void resolve_lanes(Device *device, bool is_turn) {
    readback_file(device);
    Lane *lane;
    for (int index = 0; index < MAX_LANES && (lane = device->lanes[index]); index++)
        if (!is_turn || now_ns() >= lane->self_served_ns)
            readback_lane(device, lane);
}

static bool has_open_calls(Device *device) {
    return device->open[0] || device->open[1];
}

static bool is_pending(Device *device) {
    Lane *lane;
    for (int index = 0; index < MAX_LANES && (lane = device->lanes[index]); index++)
        if (lane_is_pending(lane))
            return true;
    return device->unfiled;
}

static bool is_watched(Device *device) {
    return resolver_samples && !driver_failure() &&
           (device->open[0] || lane_is_pending(device->lanes[0]));
}

/* How many turns this one's sample stands for, or 0 if it takes none. */
static int turns_to_sample(Device *device) {
    if (!is_watched(device))
        return 0;
    int64_t now = now_ns();
    if (now < device->close_watch_ns || device->lanes[0]->head < device->close_watch_tail ||
        now < device->marker.wary_ns)
        return 1;
    return next_random(&jitter) % THINNING ? 0 : THINNING;
}

static void serve(Device *device, bool sample) {
    int turns = sample ? turns_to_sample(device) : 0;
    if (sample && !turns)
        marker_skip(&device->marker);
    if (!has_open_calls(device) && !is_pending(device))
        return;
    /* In any other capture mode, a query from this thread breaks another thread's capture. */
    int mode = CAPTURE_MODE_RELAXED;
    if (!device_is_intact(device) || !driver_ok(cuda.context_push(device->context))) {
        resolve_lanes(device, false);
        return;
    }
    bool relaxed = driver_ok(cuda.exchange_capture_mode(&mode));
    if (relaxed && turns)
        marker_sample(&device->marker, device->anchor.round_trip_ns, turns);
    if (!driver_failure() && anchor_renew(&device->anchor))
        readback_place_long_calls(device);
    resolve_lanes(device, sample);
    if (relaxed)
        cuda.exchange_capture_mode(&mode);
    CUcontext popped;
    cuda.context_pop(&popped);
}

static void serve_all(bool sample) {
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        if (devices[ordinal])
            serve(devices[ordinal], sample);
}

static int64_t random_pause(void) {
    return SHORTEST_PAUSE_NS + next_random(&jitter) % PAUSE_SPREAD_NS;
}

int64_t resolver_turn(void) {
    pthread_mutex_lock(&turn_lock);
    serve_all(true);
    int64_t pause = random_pause();
    pthread_mutex_unlock(&turn_lock);
    return pause;
}

APART bool resolver_help(int64_t patience_ns) {
    struct timespec deadline = deadline_after(patience_ns);
    if (pthread_mutex_timedlock(&turn_lock, &deadline) != 0)
        return false;
    serve_all(false);
    pthread_mutex_unlock(&turn_lock);
    return true;
}

void resolver_catch_up(Device *device, Lane *lane) {
    uint64_t tail = lane->tail;
    if (likely(tail % CATCH_UP_PERIOD) || tail - lane->head < TIGHT_LOOP_CALLS ||
        !cuda.reads_quickly || pthread_mutex_trylock(&turn_lock) != 0)
        return;
    int mode = CAPTURE_MODE_RELAXED;
    if (!anchor_is_due(&device->anchor) && driver_ok(cuda.exchange_capture_mode(&mode))) {
        if (readback_own_lane(device, lane) >= CATCH_UP_PERIOD)
            lane->self_served_ns = now_ns() + SELF_SERVED_NS;
        cuda.exchange_capture_mode(&mode);
    }
    pthread_mutex_unlock(&turn_lock);
}

void resolver_progress(uint64_t *appended, uint64_t *resolved) {
    *appended = *resolved = 0;
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        Device *device = devices[ordinal];
        Lane *lane;
        for (int index = 0; device && index < MAX_LANES && (lane = device->lanes[index]); index++) {
            *resolved += lane->head;
            *appended += lane->tail;
        }
        if (device)
            *resolved -= device->unfiled;
    }
}

typedef enum { NOTHING, OPEN_CALLS, TURNS } Need;

static Need what_is_needed(void) {
    Need need = NOTHING;
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        Device *device = devices[ordinal];
        if (device && (is_watched(device) || is_pending(device)))
            return TURNS;
        if (device && has_open_calls(device) && !driver_failure())
            need = OPEN_CALLS;
    }
    return need;
}

static void pause_for(int64_t ns) {
    nanosleep(&(struct timespec){0, ns}, NULL);
}

/* A call adds its work and then reads `parked`, without the cost of a fence between the two. If it
 * read too early to ring the bell, the pause gives its work ample time to show in the last look. */
static void park(void) {
    parked = true;
    pause_for(SHORTEST_PAUSE_NS);
    Need need = what_is_needed();
    struct timespec deadline = deadline_after(PARKED_WITH_OPEN_CALLS_NS);
    if (need == OPEN_CALLS)
        sem_timedwait(&bell, &deadline);
    else if (need == NOTHING && !stopping)
        sem_wait(&bell);
    parked = false;
}

/* The entry that woke us must not decide when the first sample falls, nor its weight. */
static void start_afresh(void) {
    pthread_mutex_lock(&turn_lock);
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        if (devices[ordinal])
            marker_skip(&devices[ordinal]->marker);
    int64_t pause = random_pause() - SHORTEST_PAUSE_NS;
    pthread_mutex_unlock(&turn_lock);
    pause_for(pause);
}

/* Whether no call waits for the GPU, and the marker has seen no work lately. */
static bool is_quiet(void) {
    bool quiet = true;
    pthread_mutex_lock(&turn_lock);
    for (int ordinal = 0; ordinal < MAX_DEVICES && quiet; ordinal++) {
        Device *device = devices[ordinal];
        quiet = !device ||
                (!is_pending(device) && now_ns() - device->marker.active_ns > SLEEP_CHECK_NS);
    }
    pthread_mutex_unlock(&turn_lock);
    return quiet;
}

/* A program that sleeps inside a region, with its GPU idle, launches nothing. So there are no turns
 * until it stirs. The stretch in which it did counts as unseen. Returns whether it slept on.
 * A call that just misses `parked` is read back when the wait times out. */
static bool doze(Stillness *stillness) {
    int64_t ns = (now_ns() - stillness->since_ns) / DOZE_DIVISOR;
    struct timespec deadline = deadline_after(ns < LONGEST_DOZE_NS ? ns : LONGEST_DOZE_NS);
    parked = true;
    bool slept = is_quiet() && sem_timedwait(&bell, &deadline) != 0 && stillness_lasts(stillness);
    parked = false;
    pthread_mutex_lock(&turn_lock);
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        if (devices[ordinal])
            (slept ? marker_assume_idle : marker_skip)(&devices[ordinal]->marker);
    pthread_mutex_unlock(&turn_lock);
    return slept;
}

static void doze_while_asleep(Stillness *stillness) {
    if (now_ns() - stillness->checked_ns >= SLEEP_CHECK_NS && stillness_lasts(stillness)) {
        while (!stopping && doze(stillness))
            ;
        stillness->since_ns = now_ns();
    }
}

static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "fhelium_trace");
    start_afresh();
    Stillness stillness = {0};
    for (int idle = 0; !stopping;) {
        pause_for(resolver_turn());
        idle = what_is_needed() == TURNS ? 0 : idle + 1;
        if (idle >= IDLE_TURNS) {
            idle = IDLE_TURNS;
            park();
            start_afresh();
        } else if (!idle) {
            doze_while_asleep(&stillness);
        }
    }
    return NULL;
}

RARE static void start(void) {
    /* Registered after CUDA's own exit handlers, so it runs before them, also when C or Fortran
     * code calls exit(). */
    static bool registered;
    if (!registered)
        registered = atexit(resolver_stop) == 0;
    sem_init(&bell, 0, 0);
    running = start_thread(&thread, run);
}

void resolver_wake(void) {
    if (unlikely(!running) && !virtual_clock)
        start();
    else if (unlikely(parked) && atomic_exchange(&parked, false))
        sem_post(&bell);
}

void resolver_stop(void) {
    if (!running || atomic_exchange(&stopping, true))
        return;
    sem_post(&bell);
    struct timespec deadline = deadline_after(STOP_PATIENCE_NS);
    if (pthread_timedjoin_np(thread, NULL, &deadline) == 0) /* else the driver is holding it */
        running = stopping = parked = false;
}

void resolver_reset(void) {
    resolver_stop();
    pthread_mutex_lock(&turn_lock);
    jitter = SEED;
    pthread_mutex_unlock(&turn_lock);
}

void resolver_after_fork_in_child(void) {
    pthread_mutex_init(&turn_lock, NULL);
    running = stopping = parked = false;
}
