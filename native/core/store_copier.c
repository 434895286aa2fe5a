#define _GNU_SOURCE
#include "core/store_copier.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/locks.h"
#include "generated/environment.h"
#include "base/files.h"
#include "base/threads.h"
#include "generated/thresholds.h"

/* The pause doubles from here, so that a short run's copy is not far behind either. */
#define FIRST_PAUSE_NS (20 * MILLISECOND)
/* A large store is copied less often, so that the thread takes at most 1% of a core. */
enum { PAUSE_PER_WORK = 100 };
enum { PIECE_BYTES = 32 << 10 };

/* The thread's own. */
static struct Copy {
    CopyAim aim;
    Hold hold;
    uint64_t *checksums; /* of the pieces that the file holds */
    size_t size;
    bool has_changed; /* these two are of the latest turn */
    int64_t work_ns;
} copy;

/* The lock guards `orders`. It is never held while a file is touched. */
FORK_SAFE_LOCK(pthread_mutex_t, lock);
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct Orders {
    CopyAim aim; /* if `is_new`; else the thread has taken it */
    bool is_new, has_thread, is_stopping, must_join;
    pthread_t thread;
    uint32_t thread_id;   /* once it `must_join` */
    uint64_t asked, done; /* turns */
    int error;            /* of the latest one */
} orders;

static atomic_bool process_has_ended;
atomic_bool copier_is_paused;
atomic_int unmapped_error;

/* A name needs neither room on the disk nor a descriptor. */
bool note_if_unmapped(const char *path) {
    char *note = unmapped_error ? formatted("%s" LOSS_SUFFIX "%d", path, unmapped_error) : NULL;
    bool is_noted = note && mknod(note, S_IFREG | 0666, 0) == 0;
    free(note);
    return is_noted;
}

static void free_aim(CopyAim aim) {
    if (aim.recording)
        fht_recording_release(aim.recording);
    free(aim.path);
    free(aim.mark);
}

static void replace_copy(CopyAim aim) {
    if (copy.hold.page) {
        hold_release(&copy.hold, true);
        unlink(copy.aim.path);
        rmdir(dirname(copy.aim.path));
    }
    free_aim(copy.aim);
    free(copy.checksums);
    copy = (struct Copy){aim};
}

static int create_copy(const char *path) {
    int error = make_folder_of(dirname(strdupa(path)), copy.aim.is_private ? 0700 : 0777);
    error = error ?: file_hold_in_folder(path, &copy.hold);
    if (!error && copy.aim.mark)
        mknod(copy.aim.mark, S_IFREG | 0600, 0);
    return error;
}

/* A copy that has been cut short is written anew. */
static int write_changes(Store *store, int file) {
    size_t size = store->used * CELL_BYTES;
    uint64_t words[PIECE_BYTES / sizeof(uint64_t)];
    uint64_t *checksums = reallocarray(copy.checksums, size / PIECE_BYTES + 1, sizeof *checksums);
    if (!checksums)
        return ENOMEM;
    copy.checksums = checksums;
    size_t known = lseek(file, 0, SEEK_END) < (off_t)copy.size ? 0 : copy.size;
    int error = 0;
    for (size_t start = 0; !error && start < size; start += PIECE_BYTES, checksums++) {
        size_t count = earlier(PIECE_BYTES, size - start);
        store_peek(store, start, count, words);
        StoreHeader header = {STORE_MAGIC, STORE_VERSION, !process_has_ended, size / CELL_BYTES};
        memcpy(words, &header, start ? 0 : sizeof header);
        uint64_t checksum = count;
        for (size_t index = 0; index < count / sizeof *words; index++)
            checksum = ((checksum << 29 | checksum >> 35) ^ words[index]) * HASH_MULTIPLIER;
        if (start >= known || checksum != *checksums) {
            error = write_at(file, words, count, start);
            copy.has_changed = !error;
        }
        *checksums = checksum;
    }
    copy.size = error ? 0 : size;
    return error;
}

/* A copy that is missing is not made again: the program may be deleting its output directory. */
static int take_turn(void *unused) {
    int64_t began_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    copy.has_changed = false;
    int error = copy.hold.page ? 0 : create_copy(copy.aim.path);
    int file = error ? -1 : open(copy.aim.path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
    error = error ?: file < 0 ? errno : write_changes(&copy.aim.recording->store, file);
    if (file >= 0 && close(file) != 0) /* as NFS reports a failed write */
        error = error ?: errno;
    note_if_unmapped(copy.aim.path);
    copy.work_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    if (copy.aim.after_first_copy)
        copy.aim.after_first_copy();
    copy.aim.after_first_copy = NULL;
    return error;
}

/* This thread keeps the program's descriptors, because the last thread to end runs the exit
 * handlers and flushes the program's files. */
static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "fhelium_copier");
    pthread_mutex_lock(&lock);
    for (int64_t pause_ns = FIRST_PAUSE_NS;;
         pause_ns = earlier(2 * pause_ns, COPY_PERIOD_S * SECOND)) {
        struct timespec deadline = deadline_after(later(pause_ns, PAUSE_PER_WORK * copy.work_ns));
        while (orders.asked <= orders.done && !orders.is_stopping &&
               pthread_cond_timedwait(&changed, &lock, &deadline) == 0)
            ;
        if (orders.is_stopping)
            break;
        /* A call that comes from now on either clears the flag, or shows in this turn. */
        copier_is_paused = pause_ns == COPY_PERIOD_S * SECOND && !copy.has_changed;
        struct Orders taken = orders;
        orders.is_new = false;
        pthread_mutex_unlock(&lock);
        if (taken.is_new)
            replace_copy(taken.aim);
        int error = copy.aim.recording ? run_apart(take_turn, NULL) : 0;
        pthread_mutex_lock(&lock);
        orders.error = error;
        orders.done = taken.asked;
        pthread_cond_broadcast(&changed);
        bool is_idle = !copy.aim.recording || (copier_is_paused && !copy.has_changed);
        if (is_idle && orders.asked == taken.asked)
            break;
    }
    orders.has_thread = false;
    orders.must_join = true;
    orders.thread_id = os_thread_id();
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* These need the lock. */

static void join_if_ended(void) {
    if (orders.must_join)
        join_thread(orders.thread, &orders.thread_id);
    orders.must_join = false;
}

static void start(void) {
    join_if_ended();
    copier_is_paused = orders.is_stopping = false;
    orders.has_thread = orders.has_thread || start_thread(&orders.thread, run, NULL);
}

static int ask_for_turn(int64_t patience_ns) {
    uint64_t turn = ++orders.asked;
    start();
    pthread_cond_broadcast(&changed);
    struct timespec deadline = deadline_after(patience_ns);
    while (orders.has_thread && orders.done < turn &&
           pthread_cond_timedwait(&changed, &lock, &deadline) == 0)
        ;
    join_if_ended();
    return orders.done >= turn ? orders.error : ETIMEDOUT;
}

void copier_resume(void) {
    pthread_mutex_lock(&lock);
    start();
    pthread_mutex_unlock(&lock);
}

int copier_aim(CopyAim aim, int64_t patience_ns) {
    if (aim.recording)
        recording_retain(aim.recording);
    pthread_mutex_lock(&lock);
    CopyAim passed_over = orders.is_new ? orders.aim : (CopyAim){0};
    bool has_work = aim.recording || orders.aim.recording;
    orders.aim = aim;
    orders.is_new = true;
    int error = has_work ? ask_for_turn(patience_ns) : 0;
    pthread_mutex_unlock(&lock);
    free_aim(passed_over);
    return error == ETIMEDOUT ? 0 : error;
}

int fht_copier_flush(bool has_ended) {
    process_has_ended = has_ended;
    pthread_mutex_lock(&lock);
    int error = orders.aim.recording ? ask_for_turn(EXIT_WAIT_S * SECOND) : 0;
    pthread_mutex_unlock(&lock);
    return error;
}

void copier_pause(void) {
    static int64_t patience_ns = FORK_PATIENCE_NS; /* a directory that hangs takes that only once */
    pthread_mutex_lock(&lock);
    orders.is_stopping = orders.has_thread;
    pthread_cond_broadcast(&changed);
    struct timespec deadline = deadline_after(patience_ns);
    while (orders.has_thread && pthread_cond_timedwait(&changed, &lock, &deadline) == 0)
        ;
    patience_ns = orders.has_thread ? 5 * MILLISECOND : patience_ns;
    copier_is_paused |= orders.is_stopping && !orders.has_thread;
    orders.is_stopping = false;
    join_if_ended();
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void) {
    pthread_cond_init(&changed, NULL);
    orders = (struct Orders){0};
    copy = (struct Copy){0};
    copier_is_paused = process_has_ended = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(copier_pause, NULL, after_fork_in_child);
}
