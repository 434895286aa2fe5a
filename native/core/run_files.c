#define _GNU_SOURCE
#include "core/run_files.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/warn.h"
#include "core/launchers.h"
#include "core/local_stores.h"
#include "core/settings.h"
#include "core/store_copier.h"

static char *folder; /* RUN.live, as an absolute path: the program may change directory */
static char *file;
static uint32_t tree_id;
static int owner_pid;
static char *output;    /* the directory around `folder`, unless that was handed to us */
static bool is_default; /* and whether it is the default one */

uint64_t random_bits(void) {
    uint64_t bits = read_clock(CLOCK_REALTIME) ^ (uint64_t)getpid() << 32, drawn;
    return getrandom(&drawn, sizeof drawn, GRND_NONBLOCK) == sizeof drawn ? drawn : bits;
}

static void warn_unwritable(const char *path, int error) {
    print_warning("cannot write to %s (%s), so calls are lost. Set FHELIUM_TRACE_OUTPUT to another "
                  "directory.",
                  path, strerror(error));
}

static char *absolute(char *path) {
    char *directory = path && *path != '/' ? getcwd(NULL, 0) : NULL, *joined;
    if (directory && asprintf(&joined, "%s/%s", directory, path) >= 0) {
        free(path);
        path = joined;
    }
    free(directory);
    return path;
}

void run_files_choose_folder(void) {
    const char *owner = getenv(RUN_OWNER_VARIABLE);
    run_files_use_folder(getenv(RUN_FOLDER_VARIABLE), random_bits(),
                         owner ? atoi(owner) : getpid());
    if (folder || !(output = absolute(settings_output_directory(&is_default))))
        return;
    char time_text[32], rank[48] = "";
    struct tm utc;
    strftime(time_text, sizeof time_text, "%Y%m%d-%H%M%S", gmtime_r(&(time_t){time(NULL)}, &utc));
    Launcher launcher = launcher_from_environment();
    if (launcher.has_others)
        snprintf(rank, sizeof rank, "-%08x-rank%ld", launcher.mark, launcher.rank);
    if (asprintf(&folder, "%s/%s-%08x%s.live", output, time_text, (uint32_t)random_bits(), rank) <
        0)
        folder = NULL;
}

void run_files_use_folder(const char *given, uint32_t given_tree_id, int given_owner_pid) {
    free(folder);
    free(output);
    output = NULL;
    folder = given && *given ? strdup(given) : NULL;
    tree_id = given_tree_id;
    owner_pid = given_owner_pid;
}

void run_files_place(Recording *recording) {
    char host[HOST_BYTES];
    host_for_file_names(host);
    if (!folder || asprintf(&file, "%s/%s-%d-%08x-%08x.store", folder, host, getpid(),
                            (uint32_t)random_bits(), tree_id) < 0) {
        file = NULL;
        return;
    }
    bool prunes =
        output && is_default && owner_pid == getpid() && launcher_from_environment().rank <= 0;
    fht_store_place(recording, (StorePlace){file, owner_pid, !output || is_default, prunes});
}

static void say_where(void) {
    const char *path = launcher_from_environment().has_others ? output : folder;
    const char *quote = path[strcspn(path, " \t\"$&()*;<>?[\\`|")] ? "'" : "";
    print_warning("the run is saved. To see it: fhelium-trace report %s%s%s", quote, path, quote);
}

void run_files_finish(Recording *recording, bool is_leader) {
    if (!file)
        return;
    int error = fht_store_flush() ?: access(file, F_OK) ? errno : 0;
    if (output && error)
        warn_unwritable(output, error);
    else if (output && is_leader && settings_want_report())
        say_where();
    if (!error)
        fht_store_withdraw(recording);
    if ((error = fht_recording_error(recording)))
        print_warning("the store could not grow (%s), so some calls are lost.", strerror(error));
}

void run_files_withdraw(Recording *recording) {
    if (file) {
        fht_store_withdraw(recording);
        unlink(file);
        rmdir(folder);
    }
    free(file);
    file = NULL;
}

void run_files_after_fork(void) {
    file = NULL;
}
