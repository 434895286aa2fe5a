#define _GNU_SOURCE
#include "core/pruning.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thresholds.h"
#include "core/local_stores.h"

enum { RUN_NAME_SIZE = sizeof "YYYYMMDD-HHMMSS-XXXXXXXX" - 1, MARK_SIZE = sizeof "-XXXXXXXX" - 1 };

/* A snapshot file, a live folder or an export. */
typedef struct {
    char *name;
    int64_t changed_ns;
    bool is_going;
    int run; /* counts from 1, the newest; 0 until it is known */
} Entry;

static int is_ours(const struct dirent *entry) {
    int size = 0, rank_size = 0;
    sscanf(entry->d_name, "%*8[0-9]-%*6[0-9]-%*8[0-9a-f]%n", &size);
    if (size != RUN_NAME_SIZE)
        return false;
    sscanf(entry->d_name + size, "-%*8[0-9a-f]-rank%*[0-9]%n", &rank_size);
    return entry->d_name[size + rank_size] == '.';
}

static int64_t changed_ns(int directory, const char *name) {
    struct stat status;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW)
               ? 0
               : status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
}

/* Only a live folder is ours to look into. */
static DIR *open_folder(int directory, const char *name) {
    if (strcmp(strchr(name, '.'), ".live"))
        return NULL;
    int descriptor = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return descriptor < 0 ? NULL : fdopendir(descriptor);
}

static Entry describe(int directory, char *name) {
    Entry entry = {name, changed_ns(directory, name)};
    DIR *folder = open_folder(directory, name);
    if (!folder)
        return entry;
    entry.is_going = local_stores_have_run(name);
    for (struct dirent *file; (file = readdir(folder));) {
        if (!strstr(file->d_name, ".store"))
            continue;
        ProcessState state = process_state_of(file->d_name);
        int64_t file_ns = changed_ns(dirfd(folder), file->d_name);
        entry.changed_ns = later(entry.changed_ns, file_ns);
        entry.is_going |= state == PROCESS_LIVES ||
                          (state == PROCESS_IS_ELSEWHERE &&
                           read_clock(CLOCK_REALTIME) - file_ns < SILENT_STORE_S * SECOND);
    }
    closedir(folder);
    return entry;
}

static void remove_entry(int directory, const char *name) {
    DIR *folder = open_folder(directory, name);
    for (struct dirent *file; folder && (file = readdir(folder));)
        unlinkat(dirfd(folder), file->d_name, 0);
    if (folder)
        closedir(folder);
    unlinkat(directory, name, folder ? AT_REMOVEDIR : 0);
}

static int newest_first(const void *a, const void *b) {
    int64_t difference = ((const Entry *)b)->changed_ns - ((const Entry *)a)->changed_ns;
    return (difference > 0) - (difference < 0);
}

static bool is_same_process(const Entry *a, const Entry *b) {
    return !strncmp(a->name, b->name, RUN_NAME_SIZE);
}

static bool has_mark_of(const Entry *first, const Entry *entry) {
    const char *mark = first->name + RUN_NAME_SIZE;
    return *mark == '-' && !strncmp(mark, entry->name + RUN_NAME_SIZE, MARK_SIZE);
}

static bool has_rank_of(const Entry *a, const Entry *b) {
    const char *rank = a->name + RUN_NAME_SIZE;
    return !strncmp(rank, b->name + RUN_NAME_SIZE, strcspn(rank, ".") + 1);
}

/* Give `run` to the entries that belong with the first, and return whether any is still going.
 * Successive launches can share a mark, so each rank is taken only once. */
static bool gather(Entry *first, Entry *end, int run) {
    bool is_going = false;
    for (Entry *entry = first; entry < end; entry++) {
        bool belongs = !entry->run && (is_same_process(first, entry) || has_mark_of(first, entry));
        for (const Entry *taken = first; belongs && taken < entry; taken++)
            belongs =
                taken->run != run || !has_rank_of(taken, entry) || is_same_process(taken, entry);
        if (belongs) {
            entry->run = run;
            is_going |= entry->is_going;
        }
    }
    return is_going;
}

void prune_runs(const char *path) {
    struct dirent **names;
    int count = scandir(path, &names, is_ours, NULL);
    if (count < 0)
        return;
    int directory = count > KEPT_RUNS ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    Entry *entries = directory < 0 ? NULL : calloc(count, sizeof *entries);
    for (int index = 0; entries && index < count; index++)
        entries[index] = describe(directory, names[index]->d_name);
    if (entries)
        qsort(entries, count, sizeof *entries, newest_first);
    for (int index = 0, run = 0; entries && index < count; index++) {
        if (entries[index].run || gather(entries + index, entries + count, ++run) ||
            run <= KEPT_RUNS)
            continue;
        for (int other = index; other < count; other++)
            if (entries[other].run == run)
                remove_entry(directory, entries[other].name);
    }
    while (count)
        free(names[--count]);
    free(names);
    free(entries);
    if (directory >= 0)
        close(directory);
}
