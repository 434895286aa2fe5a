#define _GNU_SOURCE
#include "core/control.h"

#include <stdlib.h>

#include "base/locks.h"
#include "base/threads.h"
#include "cuda/driver.h"
#include "cupti/activity_setup.h"
#include "listener/auto_source.h"
#include "listener/call_notes.h"
#include "cupti/exact_source.h"
#include "listener/feed.h"
#include "listener/listener.h"
#include "attribution/wakeup.h"

/* In mode exact, a poll costs the launching thread about 0.1 ms, because that thread then needs a
 * new buffer. */
#define BUSY_PAUSE_NS (100 * MILLISECOND)
#define IDLE_PAUSE_NS (2 * SECOND)
enum { OUT_OF_MEMORY = 8 }; /* as CUPTI numbers it */

_Atomic TraceState control_state;
_Atomic Mode control_mode;
const char *_Atomic control_problem;

static const Source *const sources[] = {[MODE_AUTO] = &auto_source, [MODE_EXACT] = &exact_source};

/* Held for a whole poll, CUPTI calls included. It guards everything in attribution/, listener/ and
 * cupti/ that does not say otherwise. device_stats_lock is taken inside it; the host lock and
 * gpu_lock never are. */
FORK_SAFE_LOCK(pthread_mutex_t, lock);
static bool was_started, has_thread;
static int64_t horizon_ns, drain_until_ns, pause_ns;

static void finish(TraceState state) {
    if (state == TRACE_OFF)
        feed_batch(sources[control_mode]->stop());
    notes_switch(false);
    sources[control_mode]->release();
    control_state = state;
    attribution_reset(&process_attribution, &region_log);
}

static void poll_once(void) {
    Batch batch;
    if (!control_is_running())
        return;
    const char *problem = sources[control_mode]->take(&batch);
    if (problem) {
        control_problem = problem;
        finish(TRACE_LOST);
        return;
    }
    bool idle = !batch.count && batch.complete && !region_log_peek(&region_log);
    pause_ns = idle ? earlier(2 * pause_ns, IDLE_PAUSE_NS) : BUSY_PAUSE_NS;
    attribution_is_dozing = idle;
    feed_batch(batch);
    horizon_ns = batch.horizon_ns;
    if (control_state == TRACE_DRAINING && horizon_ns >= drain_until_ns)
        finish(TRACE_OFF);
}

/* In any other capture mode, CUPTI's own calls on this thread might break another thread's graph
 * capture. */
static int enter(void) {
    int mode = CAPTURE_MODE_RELAXED;
    pthread_mutex_lock(&lock);
    bool uses_driver = control_is_running() && cuda.loaded;
    return uses_driver && cuda.exchange_capture_mode(&mode) == CUDA_SUCCESS ? mode : -1;
}

static void leave(int mode) {
    if (mode >= 0)
        cuda.exchange_capture_mode(&mode);
    pthread_mutex_unlock(&lock);
}

/* The attribution thread lives as long as the process, and sleeps while the mode is off. */
static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "fhelium_attrib");
    for (int64_t pause = BUSY_PAUSE_NS;;) {
        struct timespec deadline = deadline_after(pause);
        if (control_is_running())
            sem_timedwait(&attribution_wakeup, &deadline);
        else
            sem_wait(&attribution_wakeup);
        if (control_is_running()) {
            int mode = enter();
            if (control_is_running() && !virtual_clock)
                poll_once();
            pause = pause_ns;
            leave(mode);
        }
    }
    return NULL;
}

static int start_source(Mode mode) {
    heard_calls_discard();
    listener_inspects = mode == MODE_AUTO;
    notes_switch(true);
    int error = sources[mode]->start ? sources[mode]->start() : 0;
    if (error)
        notes_switch(false);
    return error;
}

static int start(Mode mode) {
    if (!was_started)
        sem_init(&attribution_wakeup, 0, 0);
    feed_begin(mode == MODE_AUTO);
    int error = region_log_prepare() && heard_calls_prepare() ? start_source(mode) : OUT_OF_MEMORY;
    static bool is_registered[2]; /* after CUDA's and CUPTI's exit handlers, to run before them */
    if (!is_registered[mode])
        is_registered[mode] = !atexit(control_stop);
    was_started = true;
    control_mode = mode;
    control_problem = NULL;
    horizon_ns = now_ns();
    pause_ns = BUSY_PAUSE_NS;
    pthread_t thread;
    if (!error && !has_thread && !virtual_clock && (has_thread = start_thread(&thread, run, NULL)))
        pthread_detach(thread);
    return error;
}

int control_start(Mode wanted) {
    if (control_mode != wanted)
        control_stop();
    pthread_mutex_lock(&lock);
    int error = control_is_running() ? 0 : start(wanted);
    if (!error) {
        control_state = TRACE_ON;
        sem_post(&attribution_wakeup);
    }
    pthread_mutex_unlock(&lock);
    return error;
}

void control_drain(void) {
    int mode = enter();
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
    int mode = enter();
    poll_once(); /* so as not to stop another client's recording */
    if (control_is_running())
        finish(TRACE_OFF);
    attribution_reset(&process_attribution, &region_log); /* calls went on logging after a loss */
    control_state = TRACE_OFF;
    leave(mode);
}

int64_t fht_mode_poll(Totals *totals) {
    int mode = enter();
    poll_once();
    int64_t attributed_ns = control_is_running() ? horizon_ns : INT64_MAX;
    *totals = process_attribution.totals;
    leave(mode);
    return attributed_ns;
}

void control_reset(void) {
    control_stop();
    pthread_mutex_lock(&lock);
    auto_source_reset();
    cupti_forget_setup();
    fht_cupti_has_subscribed = false;
    control_problem = NULL;
    pthread_mutex_unlock(&lock);
}

bool control_after_fork_in_child(void) {
    notes_after_fork();
    bool was_running = control_is_running() || has_thread;
    control_state = TRACE_OFF;
    has_thread = false;
    return was_running;
}
