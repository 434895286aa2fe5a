#define _GNU_SOURCE
#include "core/store_copier.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/threads.h"
#include "base/thresholds.h"
#include "core/local_stores.h"
#include "core/pruning.h"
#include "core/store_files.h"

/* The pause doubles from here, so that a short run's copy is not far behind either. */
#define FIRST_PAUSE_NS (20 * MILLISECOND)
/* A large store is copied less often, so that the thread takes at most 1% of a core. */
enum { PAUSE_PER_WORK = 100 };
#define FORK_PATIENCE_NS (5 * MILLISECOND)

typedef struct {
    char *local, *path;
    StorePlace place;
    Copied copied;
    bool has_file; /* these two are the thread's own */
    bool has_thread, is_stopping, is_cancelled;
    bool must_join; /* its thread has ended */
    pthread_t thread;
    uint64_t asked, done; /* turns */
    int error;            /* of the latest one */
} Job;

atomic_bool copier_is_paused;

/* Guards the job. It is never held while a file is touched, and no other lock is taken inside it.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static Job *current;

static int create_file(char *path, bool is_private) {
    char *name = strrchr(path, '/');
    *name = '\0';
    char *run = strrchr(path, '/');
    *run = '\0';
    int error = *path ? make_directories(path, is_private ? 0700 : 0777) : 0;
    *run = '/';
    error = error ?: make_directories(path, 0777);
    *name = '/';
    int file = error ? -1 : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return error ?: file < 0 || close(file) != 0 ? errno : 0;
}

static void tidy_up(const Job *job) {
    local_stores_settle();
    char *output = job->place.prunes ? strdup(job->path) : NULL;
    if (output) {
        *strrchr(output, '/') = '\0';
        *strrchr(output, '/') = '\0';
        prune_runs(output);
    }
    free(output);
}

/* If the file took so long to make that the store has gone meanwhile, nobody else removes it. */
static int take_turn(Job *job, bool is_first) {
    int error = job->has_file ? 0 : create_file(job->path, job->place.is_private);
    if (!job->has_file && !error)
        local_store_mark_copied(job->local);
    job->has_file = !error;
    error = error ?: store_file_update(job->local, job->path, &job->copied);
    if (job->has_file && !job->copied.size && access(job->local, F_OK) != 0)
        unlink(job->path);
    if (is_first)
        tidy_up(job);
    return error;
}

static void free_job(Job *job) {
    free(job->copied.checksums);
    free(job->local);
    free(job->path);
    free(job);
}

typedef struct {
    Job *job;
    bool is_first;
    int error;
    int64_t work_ns;
} Turn;

static void take_timed_turn(Turn *turn) {
    int64_t began_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    turn->error = take_turn(turn->job, turn->is_first);
    turn->work_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

/* From Linux 5.9, this thread gets an empty table of descriptors. A daemon that closes all of its
 * own could else be given the number of one that we are about to write to. The thread sanitizer
 * knows of one table only. */
static void *take_turn_apart(void *turn) {
#if defined SYS_close_range && !defined __SANITIZE_THREAD__
    enum { UNSHARE_FIRST = 2 }; /* CLOSE_RANGE_UNSHARE, which older headers lack */
    syscall(SYS_close_range, 0, ~0U, UNSHARE_FIRST);
#endif
    take_timed_turn(turn);
    return NULL;
}

/* The copier itself keeps the program's descriptors: the last thread to end runs the exit handlers,
 * and flushes the program's files. */
static Turn have_turn_taken(Job *job, bool is_first) {
    Turn turn = {.job = job, .is_first = is_first};
    pthread_t helper;
    if (start_thread_with(&helper, take_turn_apart, &turn))
        pthread_join(helper, NULL);
    else
        take_timed_turn(&turn);
    return turn;
}

static void *run(void *argument) {
    Job *job = argument;
    pthread_setname_np(pthread_self(), "fhelium_copier");
    pthread_mutex_lock(&lock);
    for (int64_t pause_ns = FIRST_PAUSE_NS, work_ns = 0;;
         pause_ns = earlier(2 * pause_ns, COPY_PERIOD_S * SECOND)) {
        struct timespec deadline = deadline_after(later(pause_ns, PAUSE_PER_WORK * work_ns));
        while (job->asked <= job->done && !job->is_stopping && !job->is_cancelled &&
               pthread_cond_timedwait(&changed, &lock, &deadline) == 0)
            ;
        if (job->is_stopping || job->is_cancelled)
            break;
        /* A call that comes from now on either clears the flag, or shows in this turn. */
        copier_is_paused = pause_ns == COPY_PERIOD_S * SECOND && !job->copied.has_changed;
        uint64_t asked = job->asked;
        bool is_first = !job->done;
        pthread_mutex_unlock(&lock);
        Turn turn = have_turn_taken(job, is_first);
        work_ns = is_first ? 0 : turn.work_ns;
        pthread_mutex_lock(&lock);
        job->error = turn.error;
        job->done = asked;
        pthread_cond_broadcast(&changed);
        if (copier_is_paused && !job->copied.has_changed && job->asked == asked)
            break;
    }
    job->has_thread = false;
    job->must_join = true;
    pthread_cond_broadcast(&changed);
    if (job->is_cancelled)
        free_job(job);
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* These need the lock. */

static void join_if_ended(Job *job) {
    if (job->must_join)
        pthread_join(job->thread, NULL);
    job->must_join = false;
}

static void start(Job *job) {
    join_if_ended(job);
    copier_is_paused = job->is_stopping = false;
    if (!job->has_thread)
        job->has_thread = start_thread_with(&job->thread, run, job);
}

static int ask_for_turn(int64_t patience_ns) {
    Job *job = current;
    uint64_t turn = ++job->asked;
    start(job);
    pthread_cond_broadcast(&changed);
    struct timespec deadline = deadline_after(patience_ns);
    while (current == job && job->has_thread && job->done < turn &&
           pthread_cond_timedwait(&changed, &lock, &deadline) == 0)
        ;
    return current == job && job->done >= turn ? job->error : ETIMEDOUT;
}

void copier_resume(void) {
    pthread_mutex_lock(&lock);
    copier_is_paused = false;
    if (current)
        start(current);
    pthread_mutex_unlock(&lock);
}

/* With no local place, the file in the output directory is mapped after all. */
static int map_directly(Recording *recording, char *path, bool is_private) {
    int error = create_file(path, is_private);
    if (!error && (error = recording_attach(recording, path))) {
        recording_attach(recording, NULL);
        unlink(path);
    }
    return error;
}

int fht_store_place(Recording *recording, StorePlace place) {
    fht_store_withdraw(recording);
    Job *job = calloc(1, sizeof *job);
    if (!job || !(job->path = strdup(place.path))) {
        free(job);
        return ENOMEM;
    }
    job->place = place;
    job->local = local_store_create(place.path, place.owner_pid);
    int error;
    if (!job->local || recording_attach(recording, job->local)) {
        if (job->local)
            local_store_remove(job->local);
        error = map_directly(recording, job->path, place.is_private);
        free_job(job);
        return error;
    }
    pthread_mutex_lock(&lock);
    current = job;
    error = ask_for_turn(FIRST_COPY_PATIENCE_NS);
    pthread_mutex_unlock(&lock);
    return error == ETIMEDOUT ? 0 : error;
}

void fht_store_withdraw(Recording *recording) {
    pthread_mutex_lock(&lock);
    Job *job = current;
    char *local = job ? strdup(job->local) : NULL;
    current = NULL;
    if (job && job->has_thread) {
        job->is_cancelled = true;
        pthread_detach(job->thread);
        pthread_cond_broadcast(&changed);
    } else if (job) {
        join_if_ended(job);
        free_job(job);
    }
    pthread_mutex_unlock(&lock);
    recording_attach(recording, NULL);
    if (local)
        local_store_remove(local);
    free(local);
}

int fht_store_flush(void) {
    pthread_mutex_lock(&lock);
    int error = current ? ask_for_turn(EXIT_WAIT_S * SECOND) : 0;
    pthread_mutex_unlock(&lock);
    return error;
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
    Job *job = current;
    if (!job || !job->has_thread)
        return;
    job->is_stopping = true;
    pthread_cond_broadcast(&changed);
    struct timespec deadline = deadline_after(FORK_PATIENCE_NS);
    while (current == job && job->has_thread &&
           pthread_cond_timedwait(&changed, &lock, &deadline) == 0)
        ;
    if (current != job)
        return;
    job->is_stopping = false;
    if (!job->has_thread)
        copier_is_paused = true;
    join_if_ended(job);
}

static void after_fork_in_parent(void) {
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void) {
    pthread_mutex_unlock(&lock);
    pthread_cond_init(&changed, NULL);
    current = NULL;
    copier_is_paused = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
