#define _GNU_SOURCE
#include "core/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/locks.h"
#include "generated/environment.h"
#include "base/threads.h"
#include "generated/thresholds.h"
#include "base/warn.h"
#include "core/call_log.h"
#include "core/cuda_start.h"
#include "core/launchers.h"
#include "core/mode_switch.h"
#include "core/notices.h"
#include "core/own_run.h"
#include "core/process_mode.h"
#include "core/process_record.h"
#include "core/quick_calls.h"
#include "core/recorder.h"
#include "core/settings.h"
#include "listener/listener.h"

#define DRIVER_LIBRARY "libcuda.so.1"
#define EXIT_POLL_NS (500 * MICROSECOND)

atomic_bool fht_has_blas_hooks;
const char *_Atomic fht_nvtx_outcome;
const Interpreter *_Atomic interpreter;

static atomic_bool has_settings, knows_of_cuda;

/* Guards the rest. It comes before all of the core's other locks. Only an interpreter drops the
 * current recording, so while there is none, this lock keeps that recording alive too. */
FORK_SAFE_LOCK(pthread_mutex_t, lock);
static ProcessRecord record;
static char wanted_mode[16];
static int64_t loaded_ns;

/* The program may have chosen a locale with a decimal comma. */
static locale_t enter_c_locale(void) {
    static locale_t c_locale;
    c_locale = c_locale ?: newlocale(LC_ALL_MASK, "C", NULL);
    return uselocale(c_locale);
}

static void describe(Recording *recording) {
    if (!recording)
        return;
    record.mode =
        interpreter ? wanted_mode : process_mode_outcome(wanted_mode, &record.mode_reason);
    record.is_heard_late = fht_mode_status().is_late;
    record.has_blas_hooks = fht_has_blas_hooks;
    record.nvtx = fht_nvtx_outcome;
    locale_t former = enter_c_locale();
    process_record_save(recording, &record);
    uselocale(former);
}

static void wait_for_pending_calls(void) {
    int64_t since_ns = now_ns();
    uint64_t wanted, queued, stored;
    Totals totals;
    fht_read_back(&wanted, &stored);
    while ((fht_mode_poll(&totals) < since_ns || stored < wanted) &&
           now_ns() < since_ns + EXIT_WAIT_S * SECOND) {
        pause_for(EXIT_POLL_NS);
        fht_read_back(&queued, &stored);
    }
}

static void report_notice(Notice notice, int error) {
    if (notice == NOTICE_OWN_CONTEXT)
        WARN_ONCE("this program made its own CUDA context. Only the primary context is timed.");
    else if (notice == NOTICE_DRIVER_ERROR)
        print_warning("device timing is off from here on, after CUDA error %d.", error);
}

static void finish(void) {
    if (interpreter)
        return;
    quick_calls_promote();
    pthread_mutex_lock(&lock);
    if (!interpreter && current_recording && !record.age_ns) {
        record.age_ns = now_ns() - loaded_ns;
        describe(current_recording);
        wait_for_pending_calls();
        int error;
        for (Notice notice; (notice = fht_notice_take(NULL, &error));)
            report_notice(notice, error);
        own_run_finish(!record.is_worker && record.launcher.rank <= 0);
    }
    pthread_mutex_unlock(&lock);
}

/* The child opens a recording of its own, in the same run. */
static void after_fork_in_child(void) {
    record.is_worker = true;
    record.age_ns = 0;
    loaded_ns = now_ns();
}

/* It must run before the exit handlers of CUDA and CUPTI, and so be registered after them. */
static void register_finish(void) {
    atexit(finish);
}

static void read_settings(bool may_load) {
    const char *mode;
    locale_t former = enter_c_locale();
    fht_configure(settings_from_environment(&mode));
    uselocale(former);
    strcpy(wanted_mode, mode);
    if (fht_is_on) {
        own_run_begin();
        if (may_load)
            fht_load_driver(DRIVER_LIBRARY);
        after_mode_start = register_finish;
        before_device_reset = wait_for_pending_calls;
        process_mode_begin(mode, DRIVER_LIBRARY);
        register_finish();
    }
    has_settings = true;
}

static int is_our_extension(struct dl_phdr_info *binary, size_t size, void *unused) {
    return strstr(binary->dlpi_name, "fhelium_trace/recording/_native") != NULL;
}

/* Under `run`, Python imports the package before it does anything else. */
void process_begin_early(void) {
    if (has_settings || (getenv(RUN_FOLDER_VARIABLE) && dlsym(RTLD_DEFAULT, "Py_IsInitialized")) ||
        dl_iterate_phdr(is_our_extension, NULL))
        return;
    pthread_mutex_lock(&lock);
    if (!has_settings)
        read_settings(true);
    pthread_mutex_unlock(&lock);
    dlerror();
}

/* Another thread may hold the loader's lock, and wait for this one in a library's constructor. */
static bool may_load_libraries(void) {
    return os_thread_id() == (uint32_t)getpid();
}

/* After the constructor in base/warn.c, and before the one that hooks BLAS. */
__attribute__((constructor(102))) static void on_load(void) {
    int error = errno;
    loaded_ns = now_ns();
    pthread_atfork(NULL, NULL, after_fork_in_child);
    if (!getenv(RUN_BLAS_VARIABLE))
        process_begin_early();
    errno = error;
}

static void open_recording(const Cursor *cursor) {
    if (interpreter && may_load_libraries())
        fht_load_driver(DRIVER_LIBRARY);
    Recording *recording = recorder_open_if_closed(interpreter ? now_ns() : loaded_ns, cursor);
    if (!recording)
        return;
    record.launcher = launcher_from_environment();
    describe(recording);
    fht_store_file_open(recording);
    fht_recording_release(recording);
}

bool process_prepare(const Cursor *cursor) {
    if (has_settings && (!fht_is_on || fht_recorder_is_open()))
        return fht_is_on;
    pthread_mutex_lock(&lock);
    if (!has_settings)
        read_settings(may_load_libraries());
    if (fht_is_on && !fht_recorder_is_open())
        open_recording(cursor);
    pthread_mutex_unlock(&lock);
    return fht_is_on;
}

void process_follow_cuda(const Device *device) {
    if (interpreter)
        return;
    bool has_changed =
        !knows_of_cuda && (device || call_log_on) && !atomic_exchange(&knows_of_cuda, true);
    int error;
    for (Notice notice; (notice = fht_notice_take(device, &error)); report_notice(notice, error))
        has_changed |= notice == NOTICE_NEW_DEVICE || notice == NOTICE_MODE_LOST;
    if (has_changed) {
        register_finish();
        pthread_mutex_lock(&lock);
        describe(interpreter ? NULL : current_recording);
        pthread_mutex_unlock(&lock);
    }
}

void fht_process_hand_over(const Interpreter *to) {
    pthread_mutex_lock(&lock);
    if (has_settings && !interpreter)
        fht_cuda_start_cancel();
    interpreter = to;
    has_settings = true;
    before_device_reset = NULL;
    pthread_mutex_unlock(&lock);
}

int fht_process_aim(StoreAim aim, const char *mode, bool is_worker) {
    pthread_mutex_lock(&lock);
    snprintf(wanted_mode, sizeof wanted_mode, "%s", mode);
    record.is_worker = is_worker;
    pthread_mutex_unlock(&lock);
    return store_file_aim(aim);
}
