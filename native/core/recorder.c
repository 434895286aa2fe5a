#include "core/recorder.h"

#include <pthread.h>

#include "base/threads.h"
#include "core/call_log.h"
#include "core/cuda_start.h"
#include "core/host_lock.h"
#include "core/notices.h"
#include "core/control.h"
#include "store/step_choice.h"

/* Needs the host lock. */
static void make_current(Recording *recording, const Cursor *cursor) {
    Recording *former = current_recording;
    uint64_t generation = device_stats_next_generation();
    if (recording) {
        recording->references++;
        recording->generation = generation;
    }
    current_recording = recording;
    steps_begin(recording ? &recording->process : NULL, generation);
    fht_notices_forget_devices();
    if (call_log_on)
        call_log_restart(cursor);
    if (former)
        recording_release(former);
}

Recording *fht_recorder_open(int64_t origin_ns, int64_t epoch_ns, uint32_t most_regions,
                             const Cursor *cursor) {
    host_lock();
    Recording *recording = current_recording;
    if (recording)
        recording->references++;
    else if ((recording = recording_new()))
        make_current(recording, cursor);
    if (recording) {
        recording_set_origin(recording, origin_ns, epoch_ns);
        recording->tree.most_regions = most_regions;
    }
    host_unlock();
    return recording;
}

Recording *recorder_open_if_closed(int64_t origin_ns, const Cursor *cursor) {
    host_lock();
    Recording *recording = current_recording ? NULL : recording_new();
    if (recording) {
        recording_set_origin(recording, origin_ns,
                             origin_ns + read_clock(CLOCK_REALTIME) - now_ns());
        make_current(recording, cursor);
    }
    host_unlock();
    return recording;
}

void fht_recorder_use(Recording *recording, const Cursor *cursor) {
    host_lock();
    if (!recording || recording != current_recording)
        make_current(recording, cursor);
    host_unlock();
}

bool fht_recorder_is_open(void) {
    return current_recording != NULL;
}

int64_t fht_now_ns(void) {
    return now_ns();
}

bool fht_may_use_cuda(void) {
    return !cuda_forbidden;
}

void fht_simulate(int64_t (*clock)(void), int64_t (*cpu_clock)(void)) {
    fht_readback_stop();
    fht_cuda_start_cancel();
    call_log_on = false;
    control_reset();
    host_lock();
    budget_reset();
    host_unlock();
    devices_forget();
    driver_forget();
    notices_reset();
    virtual_clock = clock;
    virtual_cpu_clock = cpu_clock;
}

/* The locks are taken so that the child finds what they guard in one piece. gpu_lock is not,
 * because its holder may be waiting for the driver; the child never touches what that lock guards.
 */
static void before_fork(void) {
    host_lock();
    recording_freeze(current_recording);
    store_before_fork();
}

static void unlock_after_fork(void) {
    store_after_fork();
    recording_thaw(current_recording);
    host_unlock();
}

/* The parent's recording is not freed, because its open calls may live on in the child. */
static void after_fork_in_child(void) {
    unlock_after_fork();
    readback_thread_after_fork();
    os_thread_id_after_fork();
    this_thread_after_fork();
    cuda_forbidden |= devices_forget();
    call_log_on = false;
    cuda_forbidden |= control_after_fork_in_child();
    if (current_recording)
        store_disown(&current_recording->store);
    current_recording = NULL;
}

/* Early, so that before_fork() comes after the copier's, whose thread needs these locks to end. */
__attribute__((constructor(104))) static void watch_forks(void) {
    pthread_atfork(before_fork, unlock_after_fork, after_fork_in_child);
}
