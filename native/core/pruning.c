#define _GNU_SOURCE
#include "core/pruning.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/thresholds.h"

enum { RUN_NAME_SIZE = sizeof "YYYYMMDD-HHMMSS-XXXXXXXX" - 1, MARK_SIZE = sizeof "-XXXXXXXX" - 1 };

void host_for_file_names(char host[HOST_BYTES]) {
    memset(host, 0, HOST_BYTES);
    gethostname(host, HOST_BYTES - 1);
    for (char *at = host; *at; at++)
        if (!isascii(*at) || !(isalnum(*at) || strchr(".-", *at)))
            *at = '_';
}

static int is_run(const struct dirent *entry) {
    int size = 0;
    sscanf(entry->d_name, "%*8[0-9]-%*6[0-9]-%*8[0-9a-f]%n", &size);
    return size == RUN_NAME_SIZE && strchr(".-", entry->d_name[size]) && entry->d_name[size];
}

/* The ranks of a launch share a mark. */
static bool is_same_run(const char *name, const char *other) {
    return name[RUN_NAME_SIZE] == '-'
               ? !strncmp(name + RUN_NAME_SIZE, other + RUN_NAME_SIZE, MARK_SIZE)
               : !strncmp(name, other, RUN_NAME_SIZE);
}

static bool has_ended(const char *store) {
    char host[HOST_BYTES];
    host_for_file_names(host);
    size_t size = strlen(host);
    int pid, end = 0;
    return !strncmp(store, host, size) &&
           sscanf(store + size, "-%d-%*8[0-9a-f]-%*8[0-9a-f].store%n", &pid, &end) == 1 && end &&
           pid > 0 && kill(pid, 0) != 0 && errno == ESRCH;
}

/* Whether this is a folder whose processes have all ended. If it `removes`, it goes on to do so. */
static bool visit(int directory, const char *name, bool removes) {
    int descriptor = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!folder)
        return false;
    bool all_ended = true;
    for (struct dirent *entry; all_ended && (entry = readdir(folder));)
        if (*entry->d_name != '.' && (all_ended = has_ended(entry->d_name)) && removes)
            unlinkat(descriptor, entry->d_name, 0);
    closedir(folder);
    if (removes)
        unlinkat(directory, name, AT_REMOVEDIR);
    return all_ended;
}

/* Take the entries of the newest run out of the list, and remove the run if it `is_old`. */
static void take_newest(int directory, struct dirent **entries, int newest, bool is_old) {
    const char *name = entries[newest]->d_name;
    for (int index = newest; is_old && index >= 0; index--)
        if (entries[index] && is_same_run(name, entries[index]->d_name))
            is_old = visit(directory, entries[index]->d_name, false);
    for (int index = 0; index <= newest; index++)
        if (entries[index] && is_same_run(name, entries[index]->d_name)) {
            if (is_old)
                visit(directory, entries[index]->d_name, true);
            free(entries[index]);
            entries[index] = NULL;
        }
}

void prune_runs(const char *path) {
    struct dirent **entries;
    int count = scandir(path, &entries, is_run, alphasort);
    if (count < 0)
        return;
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), runs = 0;
    while (count--)
        if (entries[count])
            take_newest(directory, entries, count, ++runs > KEPT_RUNS);
    free(entries);
    if (directory >= 0)
        close(directory);
}
