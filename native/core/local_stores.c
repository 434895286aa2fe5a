#define _GNU_SOURCE
#include "core/local_stores.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/environment.h"
#include "base/thresholds.h"
#include "core/store_files.h"

enum {
    ZFS_MAGIC = 0x2fc12fc1,
    PLACES = sizeof LOCAL_PLACES / sizeof *LOCAL_PLACES,
    BASE_BYTES = 64
};

void host_for_file_names(char host[HOST_BYTES]) {
    memset(host, 0, HOST_BYTES);
    gethostname(host, HOST_BYTES - 1);
    for (char *at = host; *at; at++)
        if (!isascii(*at) || !(isalnum(*at) || strchr(".-", *at)))
            *at = '_';
}

static bool lives(int pid) {
    return pid > 0 && (kill(pid, 0) == 0 || errno != ESRCH);
}

ProcessState process_state_of(const char *store) {
    char host[HOST_BYTES];
    host_for_file_names(host);
    size_t size = strlen(host);
    int pid, end = 0;
    if (strncmp(store, host, size) ||
        sscanf(store + size, "-%d-%*8[0-9a-f]-%*8[0-9a-f].store%n", &pid, &end) != 1 || !end)
        return PROCESS_IS_ELSEWHERE;
    return lives(pid) ? PROCESS_LIVES : PROCESS_HAS_ENDED;
}

static bool is_local(const char *directory) {
    static const unsigned kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC,
                                     TMPFS_MAGIC,      OVERLAYFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                                     ZFS_MAGIC};
    struct statfs status;
    bool is_known = statfs(directory, &status) == 0;
    for (size_t index = 0; is_known && index < sizeof kinds / sizeof *kinds; index++)
        if ((unsigned)status.f_type == kinds[index])
            return true;
    return false;
}

/* The user's folder in one of the places. False unless it exists, and nobody else can write to it.
 */
static bool find_base(int place, char base[BASE_BYTES]) {
    struct stat status;
    snprintf(base, BASE_BYTES, "%s/" LOCAL_PREFIX "%u", LOCAL_PLACES[place], geteuid());
    return lstat(base, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & 077);
}

static char *create_in(const char *base, const char *path, int owner_pid) {
    const char *name = basename(path);
    char folder[PATH_MAX], local[PATH_MAX];
    size_t size = snprintf(folder, sizeof folder, "%.*s", (int)(name - 1 - path), path);
    int end = snprintf(local, sizeof local, "%s/%.200s-%08x", base, basename(folder),
                       checksum_add(0, folder, size));
    mkdir(local, 0700);
    snprintf(local + end, sizeof local - end, "/" OWNER_PREFIX "%d", owner_pid);
    if (symlink(folder, local) != 0 && errno != EEXIST)
        return NULL;
    snprintf(local + end, sizeof local - end, "/%s", name);
    int file = open(local, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 && close(file) == 0 ? strdup(local) : NULL;
}

char *local_store_create(const char *path, int owner_pid) {
    char base[BASE_BYTES], *local = NULL;
    for (int place = 0; !local && place < PLACES; place++) {
        if (!is_local(LOCAL_PLACES[place]))
            continue;
        if (!find_base(place, base))
            mkdir(base, 0700);
        if (find_base(place, base)) /* twice, as another process may just be removing the folder */
            local = create_in(base, path, owner_pid) ?: create_in(base, path, owner_pid);
    }
    return local;
}

/* The owner's id, or 0 if the folder has no link yet. */
static int read_owner(DIR *folder, char link[NAME_MAX + 1], char destination[PATH_MAX]) {
    int pid = 0;
    for (struct dirent *entry; !lives(pid) && (entry = readdir(folder));)
        if (sscanf(entry->d_name, OWNER_PREFIX "%d", &pid) == 1)
            strcpy(link, entry->d_name);
    ssize_t size = pid ? readlinkat(dirfd(folder), link, destination, PATH_MAX - 1) : -1;
    rewinddir(folder);
    destination[size < 0 ? 0 : size] = '\0';
    return size < 0 ? 0 : pid;
}

void local_store_mark_copied(const char *local) {
    char mark[PATH_MAX];
    snprintf(mark, sizeof mark, "%.*s" COPIED_MARK, (int)(basename(local) - local), local);
    mknod(mark, S_IFREG | 0600, 0);
}

/* While the owner lives, no file is made: it may just have removed that store. Afterwards, a store
 * whose folder has been deleted is not wanted, and one that never had a folder is kept for a time.
 */
static void settle_store(DIR *folder, const char *path, const char *name, char *destination,
                         bool has_owner) {
    char from[PATH_MAX], to[PATH_MAX];
    struct stat status;
    if (snprintf(from, sizeof from, "%s/%s", path, name) >= PATH_MAX ||
        snprintf(to, sizeof to, "%s/%s", destination, name) >= PATH_MAX || stat(from, &status))
        return;
    bool had_folder = faccessat(dirfd(folder), COPIED_MARK, F_OK, 0) == 0;
    if (!has_owner && !had_folder)
        make_directories(destination, 0700);
    int error = store_file_settle(from, to, !has_owner);
    bool is_unwanted =
        (had_folder && error == ENOENT) || time(NULL) - status.st_mtime > UNCOPIED_STORE_S;
    if (!error || (!has_owner && is_unwanted))
        unlink(from);
}

/* With no output directory, a root's workers record into a temporary one, for that root alone. A
 * rank's is `run`'s. */
static void remove_if_temporary(char *destination) {
    int end = 0;
    sscanf(strstr(destination, "/fhelium_trace-") ?: "",
           "/fhelium_trace-%*16[0-9a-f]/%*8[0-9]-%*6[0-9]-%*8[0-9a-f].live%n", &end);
    DIR *folder = end ? opendir(destination) : NULL;
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (process_state_of(entry->d_name) == PROCESS_HAS_ENDED)
            unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(destination);
    *strrchr(destination, '/') = '\0';
    rmdir(destination);
}

static void settle_folder(const char *path, bool takes_all) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    char link[NAME_MAX + 1], destination[PATH_MAX];
    int owner = read_owner(folder, link, destination), others = 0;
    for (struct dirent *entry; owner && (entry = readdir(folder));) {
        if (*entry->d_name == '.' || !strncmp(entry->d_name, OWNER_PREFIX, strlen(OWNER_PREFIX)))
            continue;
        bool has_ended = takes_all && process_state_of(entry->d_name) == PROCESS_HAS_ENDED;
        if (has_ended)
            settle_store(folder, path, entry->d_name, destination, lives(owner));
        others += faccessat(dirfd(folder), entry->d_name, F_OK, 0) == 0;
    }
    if (owner && !others && (!lives(owner) || (!takes_all && owner == getpid()))) {
        unlinkat(dirfd(folder), WORKER_COUNTER, 0);
        unlinkat(dirfd(folder), COPIED_MARK, 0);
        unlinkat(dirfd(folder), link, 0);
        if (!lives(owner))
            remove_if_temporary(destination);
    }
    closedir(folder);
    if (owner)
        rmdir(path);
}

void local_store_remove(const char *local) {
    char folder[PATH_MAX];
    unlink(local);
    snprintf(folder, sizeof folder, "%.*s", (int)(basename(local) - 1 - local), local);
    settle_folder(folder, false);
}

/* Returns how many local folders match. */
static size_t visit_folders(const char *start, bool settles) {
    size_t count = 0;
    for (int place = 0; place < PLACES; place++) {
        char base[BASE_BYTES], pattern[BASE_BYTES + NAME_MAX + 3];
        glob_t found;
        if (!find_base(place, base))
            continue;
        snprintf(pattern, sizeof pattern, "%s/%s*", base, start);
        if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
            continue;
        for (size_t index = 0; settles && index < found.gl_pathc; index++)
            settle_folder(found.gl_pathv[index], true);
        count += found.gl_pathc;
        globfree(&found);
    }
    return count;
}

bool local_stores_have_run(const char *name) {
    return visit_folders(name, false);
}

void local_stores_settle(void) {
    visit_folders("", true);
}
