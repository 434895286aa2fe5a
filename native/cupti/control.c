#define _GNU_SOURCE
#include "cupti/control.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/threads.h"
#include "base/clock.h"
#include "cuda/driver.h"
#include "cupti/attribution.h"
#include "cupti/region_log.h"
#include "cupti/wakeup.h"

/* A flush costs the launching thread about 0.1 ms, because that thread then needs a new buffer. */
#define BUSY_PAUSE_NS (100 * MILLISECOND)
#define IDLE_PAUSE_NS (2 * SECOND)
/* Work that never finishes holds back all later records, so after this long a flush is forced. */
#define LONGEST_LAG_NS (30 * SECOND)
#define OUT_OF_MEMORY 8

_Atomic TraceState control_state;

/* Held for a whole poll, CUPTI calls included. It guards everything in native/cupti/ that does not
 * say otherwise. device_stats_lock is taken inside it; the host lock and gpu_lock never are. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool was_started, was_unanswered, has_thread;
static int64_t horizon_ns, drain_until_ns, pause_ns;
static int silent_polls;

static void finish(TraceState state) {
    if (state == TRACE_OFF) {
        cupti_stop();
        attribute_batch(buffers_take(INT64_MAX));
    }
    cupti_release();
    attribution_forget();
    buffers_clear();
    control_state = state;
}

/* CUPTI gives no notice when another client registers its own buffers, and calls would then seem to
 * launch nothing. So each poll has CUPTI make one record, the canary, and expects to get it back.
 * The canary may be late, behind unfinished work in the same buffer. */
static bool is_lost(const Batch *batch, bool forced) {
    was_unanswered = batch->complete && !batch->canary;
    silent_polls = batch->canary ? 0 : silent_polls + 1;
    return silent_polls && ((forced && !batch->complete) ||
                            (batch->complete && !batch->dropped && silent_polls > 1));
}

static void poll_once(void) {
    if (!control_is_running())
        return;
    /* A context record is tried first, because a device record takes a millisecond to make. But
     * there may be no context yet. */
    cupti_send_canary(was_unanswered ? RECORD_DEVICE : RECORD_CONTEXT);
    int64_t now = now_ns();
    bool forced = now - horizon_ns > LONGEST_LAG_NS + IDLE_PAUSE_NS || driver_failure();
    cupti.flush(0);
    Batch batch = buffers_take(now);
    if ((forced &= !batch.complete)) {
        attribute_batch(batch);
        cupti.flush(FLUSH_FORCED);
        Batch first = batch;
        batch = buffers_take(now);
        batch.canary |= first.canary;
        batch.is_stuck |= first.is_stuck;
    }
    if (is_lost(&batch, forced)) {
        finish(TRACE_LOST);
        return;
    }
    if (batch.is_stuck)
        cupti_record_calls();
    bool idle = !batch.count && batch.complete && !region_log_peek();
    pause_ns = !idle ? BUSY_PAUSE_NS : 2 * pause_ns < IDLE_PAUSE_NS ? 2 * pause_ns : IDLE_PAUSE_NS;
    attribute_batch(batch);
    horizon_ns = batch.horizon_ns;
    if (control_state == TRACE_DRAINING && horizon_ns >= drain_until_ns)
        finish(TRACE_OFF);
}

/* In any other capture mode, CUPTI's own calls on this thread might break another thread's graph
 * capture. */
static int enter(bool starting) {
    int mode = CAPTURE_MODE_RELAXED;
    pthread_mutex_lock(&lock);
    bool uses_driver = (starting || control_is_running()) && cuda.loaded;
    return uses_driver && cuda.exchange_capture_mode(&mode) == CUDA_SUCCESS ? mode : -1;
}

static void leave(int mode) {
    if (mode >= 0)
        cuda.exchange_capture_mode(&mode);
    pthread_mutex_unlock(&lock);
}

/* The attribution thread lives as long as the process, and sleeps while CUPTI is off. */
static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "fhelium_exact");
    for (int64_t pause = BUSY_PAUSE_NS;;) {
        struct timespec deadline = deadline_after(pause);
        if (control_is_running())
            sem_timedwait(&attribution_wakeup, &deadline);
        else
            sem_wait(&attribution_wakeup);
        if (control_is_running()) {
            int mode = enter(false);
            if (control_is_running() && !virtual_clock)
                poll_once();
            pause = pause_ns;
            leave(mode);
        }
    }
    return NULL;
}

static int start(void) {
    if (!was_started)
        sem_init(&attribution_wakeup, 0, 0);
    attribution_forget();
    int error =
        region_log_prepare() ? cupti_start(buffers_provide, buffers_receive) : OUT_OF_MEMORY;
    if (!was_started) /* registered after CUPTI's own exit handlers, so it runs before them */
        atexit(control_stop);
    was_started = true;
    horizon_ns = now_ns();
    pause_ns = BUSY_PAUSE_NS;
    silent_polls = 0;
    pthread_t thread;
    if (!error && !has_thread && !virtual_clock && (has_thread = start_thread(&thread, run)))
        pthread_detach(thread);
    return error;
}

int control_start(void) {
    int mode = enter(true), error = control_is_running() ? 0 : start();
    if (!error) {
        control_state = TRACE_ON;
        sem_post(&attribution_wakeup);
    }
    leave(mode);
    return error;
}

void control_drain(void) {
    int mode = enter(false);
    if (control_state == TRACE_ON) {
        control_state = TRACE_DRAINING;
        drain_until_ns = now_ns();
        poll_once();
        sem_post(&attribution_wakeup);
    }
    leave(mode);
}

void control_stop(void) {
    if (control_state == TRACE_OFF)
        return;
    int mode = enter(false);
    poll_once(); /* so as not to stop another client's recording */
    if (control_is_running())
        finish(TRACE_OFF);
    control_state = TRACE_OFF;
    leave(mode);
}

int64_t control_poll(Totals *totals) {
    int mode = enter(false);
    poll_once();
    int64_t attributed_ns = control_is_running() ? horizon_ns : INT64_MAX;
    *totals = attribution_totals();
    leave(mode);
    return attributed_ns;
}

bool control_after_fork_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    buffers_after_fork();
    bool was_running = control_is_running() || has_thread;
    control_state = TRACE_OFF;
    has_thread = false;
    return was_running;
}
