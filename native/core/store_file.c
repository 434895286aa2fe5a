#define _GNU_SOURCE
#include "core/store_file.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/locks.h"
#include "generated/environment.h"
#include "base/files.h"
#include "base/threads.h"
#include "generated/thresholds.h"
#include "base/warn.h"

_Static_assert(LOCAL_PLACE_COUNT == sizeof LOCAL_PLACES / sizeof *LOCAL_PLACES, "");
enum { ZFS_MAGIC = 0x2fc12fc1 };

typedef struct {
    char *path; /* NULL if there is none */
    Hold hold;
} MappedFile;

/* Guards the rest. It comes after the lock in process.c, and before all others. */
FORK_SAFE_LOCK(pthread_mutex_t, lock);
static StoreAim aim;         /* owns its texts */
static Recording *recording; /* the one that has the file; holds a reference */
static Recording *promised;  /* one that is to get it; holds a reference */
static char name[256];
static MappedFile mapped;

uint64_t random_bits(void) {
    uint64_t bits = read_clock(CLOCK_REALTIME) ^ (uint64_t)getpid() << 32, drawn;
    return getrandom(&drawn, sizeof drawn, GRND_NONBLOCK) == sizeof drawn ? drawn : bits;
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

char *local_base(int place) {
    struct stat status;
    char *base = formatted("%s/" LOCAL_PREFIX "%u", LOCAL_PLACES[place], geteuid());
    if (base && is_local(LOCAL_PLACES[place]) && (mkdir(base, 0700) == 0 || errno == EEXIST) &&
        lstat(base, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
        !(status.st_mode & 077))
        return base;
    free(base);
    return NULL;
}

static void remove_file(MappedFile *file) {
    if (file->path)
        unlink(file->path);
    hold_release(&file->hold, true);
    free(file->path);
    file->path = NULL;
}

static int create(void *file) {
    return file_hold_in_folder(((MappedFile *)file)->path, &((MappedFile *)file)->hold);
}

static char *beside(const char *path, const char *name) {
    return path ? formatted("%.*s%s", (int)(basename(path) - path), path, name) : NULL;
}

static int map_at(const char *path) {
    MappedFile file = {strdup(path)};
    int error = file.path ? create(&file) : ENOMEM;
    if (error == EMFILE)
        error = run_apart(create, &file);
    char *link = *aim.copies ? beside(path, OUTPUT_LINK) : NULL;
    if (link && symlink(aim.copies, link) != 0 && errno != EEXIST)
        error = error ?: errno;
    free(link);
    error = error ?: recording_attach(recording, path);
    remove_file(error ? &file : &mapped);
    if (!error)
        mapped = file;
    return error;
}

/* `error` is why the present file is of no more use, or 0. */
static void map_somewhere(int error) {
    char *paths[LOCAL_PLACE_COUNT] = {0};
    bool is_mapped = false;
    for (int place = 0; !is_mapped && place < LOCAL_PLACE_COUNT; place++) {
        char *base = local_base(place);
        char *path = paths[place] = base ? formatted("%s/%s/%s", base, aim.folder, name) : NULL;
        free(base);
        if (path && !(mapped.path && !strcmp(mapped.path, path))) {
            int failure = map_at(path);
            is_mapped = !failure;
            error = error ?: failure;
        }
    }
    unmapped_error = is_mapped ? 0 : error ?: EACCES;
    bool is_told = is_mapped || *aim.copies;
    for (int place = 0; place < LOCAL_PLACE_COUNT; place++) {
        is_told |= paths[place] && note_if_unmapped(paths[place]);
        free(paths[place]);
    }
    if (!is_told)
        WARN_ONCE("process %d has no file for its store (%s), so no other can read its calls.",
                  getpid(), strerror(unmapped_error));
}

static int open_file(bool is_renamed, int64_t patience_ns) {
    snprintf(name, sizeof name, "%d-%016llx%s", getpid(), aim.id, aim.tail);
    if (is_renamed)
        map_somewhere(0);
    if (is_renamed && unmapped_error)
        remove_file(&mapped);
    char *path = *aim.copies ? formatted("%s/%s", aim.copies, name) : NULL;
    CopyAim copy = {path ? recording : NULL, path, beside(mapped.path, COPIED_MARK), aim.is_private,
                    aim.after_first_copy};
    return copier_aim(copy, patience_ns);
}

static void unmap(void) {
    remove_file(&mapped);
    if (recording) {
        recording_attach(recording, NULL);
        fht_recording_release(recording);
    }
    recording = NULL;
}

/* Returns whether it differs. A fork in the middle must find a whole text. */
static bool replace_text(const char **text, const char *given) {
    char *copy = *text && !strcmp(*text, given) ? NULL : strdup(given);
    if (copy)
        free((char *)__atomic_exchange_n(text, copy, __ATOMIC_ACQ_REL));
    return copy;
}

int store_file_aim(StoreAim given) {
    pthread_mutex_lock(&lock);
    bool is_renamed = replace_text(&aim.folder, given.folder) || aim.id != given.id;
    is_renamed |= replace_text(&aim.tail, given.tail);
    bool has_moved = replace_text(&aim.copies, given.copies) || is_renamed;
    aim.id = given.id;
    aim.is_private = given.is_private;
    aim.after_first_copy = given.after_first_copy;
    int error =
        recording && has_moved && *aim.folder ? open_file(is_renamed, EXIT_WAIT_S * SECOND) : 0;
    pthread_mutex_unlock(&lock);
    return error;
}

static void forget_promise(void) {
    if (promised)
        fht_recording_release(promised);
    promised = NULL;
}

static int give_file(Recording *given, int64_t patience_ns) {
    int error = 0;
    if (given != recording && aim.folder && aim.tail && aim.copies && *aim.folder) {
        unmap();
        recording_retain(recording = given);
        error = open_file(true, patience_ns);
    }
    forget_promise();
    return error;
}

int fht_store_file_open(Recording *given) {
    pthread_mutex_lock(&lock);
    int error = give_file(given, FIRST_COPY_PATIENCE_NS);
    pthread_mutex_unlock(&lock);
    return error;
}

void fht_store_file_promise(Recording *given) {
    pthread_mutex_lock(&lock);
    forget_promise();
    recording_retain(promised = given);
    store_has_left_file = true;
    pthread_mutex_unlock(&lock);
}

void fht_store_file_close(bool with_copy) {
    pthread_mutex_lock(&lock);
    forget_promise();
    unmap();
    if (with_copy)
        copier_aim((CopyAim){0}, EXIT_WAIT_S * SECOND);
    pthread_mutex_unlock(&lock);
}

uint64_t store_file_id(void) {
    pthread_mutex_lock(&lock);
    uint64_t id = aim.id;
    pthread_mutex_unlock(&lock);
    return id;
}

/* Whoever holds the lock may be waiting for the output directory, so a later call tries again. */
void store_file_attend(void) {
    if (copier_is_paused)
        copier_resume();
    if (!store_has_left_file || pthread_mutex_trylock(&lock) != 0)
        return;
    store_has_left_file = false;
    if (promised)
        give_file(promised, FIRST_COPY_PATIENCE_NS);
    if (recording && !unmapped_error && recording->store.error)
        map_somewhere(recording->store.error);
    pthread_mutex_unlock(&lock);
}

/* The child keeps the run's folders, but not its parent's file. */
static void after_fork_in_child(void) {
    hold_release(&mapped.hold, false);
    mapped.path = NULL;
    recording = promised = NULL;
    aim.id = random_bits();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}
