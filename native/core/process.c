#define _GNU_SOURCE
#include "core/process.h"

#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thresholds.h"
#include "base/warn.h"
#include "core/notices.h"
#include "core/recorder.h"
#include "core/run_files.h"
#include "core/settings.h"

#define DRIVER_LIBRARY "libcuda.so.1"
#define EXIT_POLL_NS (500 * MICROSECOND)

static atomic_bool has_settings, has_interpreter;

/* Guards the rest. It comes before all of the core's other locks. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Settings settings;
static Recording *recording; /* holds a reference: the one that was opened here */
static uint64_t id;
static int64_t origin_ns, epoch_ns;

/* The program may have chosen a locale with a decimal comma. */
static locale_t enter_c_locale(void) {
    static locale_t c_locale;
    c_locale = c_locale ?: newlocale(LC_ALL_MASK, "C", NULL);
    return uselocale(c_locale);
}

static void write_string(FILE *file, const char *string) {
    text_write_json(file, text_of(string, strlen(string)));
}

/* The fields that data/checks.py requires. The arguments are left out: they may hold secrets. */
static void write_record(FILE *file, bool has_ended) {
    char started[32], host[256] = "";
    struct tm time;
    gmtime_r(&(time_t){epoch_ns / SECOND}, &time);
    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%S", &time);
    gethostname(host, sizeof host - 1);
    fprintf(file, "{\"id\":\"%016llx\",\"pid\":%d,\"started\":\"%s.%03d+00:00\",\"hostname\":",
            (unsigned long long)id, getpid(), started, (int)(epoch_ns % SECOND / MILLISECOND));
    write_string(file, host);
    fputs(",\"command\":[", file);
    write_string(file, program_invocation_name);
    fprintf(file, "],\"mode\":\"%s\",\"ratio\":%.17g,\"gap_ms\":%.17g,",
            settings.sampled ? "sampled" : "events", settings.ratio, settings.gap_ms);
    if (has_ended)
        fprintf(file, "\"age_ns\":%lld,", (long long)(now_ns() - origin_ns));
    fputs("\"recorder\":\"native\",\"rank\":null,\"cpu\":{},\"cuda\":{},\"versions\":{},"
          "\"resources\":{}}",
          file);
}

static void describe(bool has_ended) {
    char *json = NULL;
    size_t size;
    FILE *file = open_memstream(&json, &size);
    if (!file)
        return;
    locale_t former = enter_c_locale();
    write_record(file, has_ended);
    uselocale(former);
    if (fclose(file) == 0 && json)
        fht_recording_describe(recording, json, size);
    free(json);
}

static void wait_for_pending_calls(void) {
    int64_t deadline = now_ns() + EXIT_WAIT_S * SECOND;
    uint64_t wanted, queued, stored;
    fht_read_back(&wanted, &stored);
    while (stored < wanted && now_ns() < deadline) {
        pause_for(EXIT_POLL_NS);
        fht_read_back(&queued, &stored);
    }
}

static void finish(void) {
    pthread_mutex_lock(&lock);
    if (recording) {
        describe(true);
        wait_for_pending_calls();
        run_files_check(recording);
        fht_recording_release(recording);
        recording = NULL;
    }
    pthread_mutex_unlock(&lock);
    process_report_notices(NULL);
}

/* The child opens a recording of its own, in the same run. */
static void after_fork_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    recording = NULL;
    run_files_after_fork();
}

static void read_settings(void) {
    locale_t former = enter_c_locale();
    settings = settings_from_environment();
    uselocale(former);
    fht_configure(settings);
    pthread_atfork(NULL, NULL, after_fork_in_child);
    atexit(finish);
}

static void open_recording(const Cursor *cursor) {
    fht_load_driver(DRIVER_LIBRARY);
    Recording *opened = recorder_open_if_closed(cursor);
    if (opened && has_interpreter) {
        fht_recording_release(opened);
    } else if (opened) {
        recording = opened;
        origin_ns = opened->origin_ns;
        epoch_ns = origin_ns + opened->to_epoch_ns;
        id = random_bits();
        describe(false);
        run_files_place(recording);
    }
}

bool process_prepare(const Cursor *cursor) {
    if (has_settings && (!fht_is_on || fht_recorder_is_open()))
        return fht_is_on;
    pthread_mutex_lock(&lock);
    if (!has_settings)
        read_settings();
    has_settings = true;
    if (fht_is_on)
        open_recording(cursor);
    pthread_mutex_unlock(&lock);
    return fht_is_on;
}

void process_report_notices(const Device *device) {
    static atomic_bool knows_own_context;
    int error;
    for (Notice notice; !has_interpreter && (notice = fht_notice_take(device, &error));) {
        if (notice == NOTICE_NEW_DEVICE) /* so that it runs before CUDA's own exit handlers */
            atexit(finish);
        else if (notice == NOTICE_OWN_CONTEXT && !atomic_exchange(&knows_own_context, true))
            print_warning(
                "this program made its own CUDA context. Only the primary context is timed.");
        else if (notice == NOTICE_DRIVER_ERROR)
            print_warning("device timing is off from here on, after CUDA error %d.", error);
    }
}

void fht_process_hand_over(void) {
    pthread_mutex_lock(&lock);
    if (!has_settings)
        pthread_atfork(NULL, NULL, after_fork_in_child);
    has_settings = has_interpreter = true;
    if (recording) {
        run_files_withdraw(recording);
        fht_recording_release(recording);
        recording = NULL;
    }
    pthread_mutex_unlock(&lock);
}
