#define _GNU_SOURCE
#include "core/run_files.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/warn.h"
#include "core/settings.h"

static char *folder; /* RUN.live, as an absolute path: the program may change directory */
static char *file;
static uint32_t tree_id;

uint64_t random_bits(void) {
    uint64_t bits = read_clock(CLOCK_REALTIME) ^ (uint64_t)getpid() << 32, drawn;
    return getrandom(&drawn, sizeof drawn, GRND_NONBLOCK) == sizeof drawn ? drawn : bits;
}

/* These return 0 or an errno. */

static int make_directories(char *path, mode_t mode) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : errno;
}

static int name_folder(char *output, bool is_private) {
    int error = make_directories(output, is_private ? 0700 : 0777);
    char *absolute = error ? NULL : realpath(output, NULL), time_text[32];
    if (!absolute)
        return error ?: errno;
    struct tm utc;
    strftime(time_text, sizeof time_text, "%Y%m%d-%H%M%S", gmtime_r(&(time_t){time(NULL)}, &utc));
    tree_id = random_bits();
    if (asprintf(&folder, "%s/%s-%08x.live", absolute, time_text, (uint32_t)random_bits()) < 0)
        folder = NULL;
    free(absolute);
    return folder ? 0 : ENOMEM;
}

static int attach_new_file(Recording *recording) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    for (char *at = host; *at; at++)
        if (!isascii(*at) || !(isalnum(*at) || strchr(".-", *at)))
            *at = '_';
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return errno;
    if (asprintf(&file, "%s/%s-%d-%08x-%08x.store", folder, host, getpid(), (uint32_t)random_bits(),
                 tree_id) < 0) {
        file = NULL;
        return ENOMEM;
    }
    int descriptor = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return errno;
    close(descriptor);
    return fht_recording_attach(recording, file);
}

static void warn_unwritable(const char *path, int error) {
    print_warning("cannot write to %s (%s), so calls are lost. Set FHELIUM_TRACE_OUTPUT to another "
                  "directory.",
                  path, strerror(error));
}

void run_files_place(Recording *recording) {
    bool is_default;
    char *output = settings_output_directory(&is_default);
    int error = output && !folder ? name_folder(output, is_default) : 0;
    if (output && (error || (error = attach_new_file(recording)))) {
        warn_unwritable(output, error);
        run_files_withdraw(recording);
    }
    free(output);
}

void run_files_check(Recording *recording) {
    int error = fht_recording_error(recording);
    if (file && error)
        warn_unwritable(file, error);
}

void run_files_withdraw(Recording *recording) {
    if (file) {
        fht_recording_attach(recording, NULL);
        unlink(file);
        rmdir(folder);
    }
    free(file);
    file = NULL;
}

void run_files_after_fork(void) {
    file = NULL;
}
