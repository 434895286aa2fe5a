#define _GNU_SOURCE
#include "base/threads.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local uint32_t id;

typedef struct {
    int (*work)(void *);
    void *argument;
    int result;
    uint32_t thread_id;
} Task;

_Thread_local bool has_own_descriptors;

/* Before Linux 5.9, the table has to be copied and then emptied. A container may refuse that. The
 * thread sanitizer knows of one table only. */
static bool leave_descriptors(void) {
#ifdef __SANITIZE_THREAD__
    return false;
#endif
    enum { CLOSE_RANGE = 436, UNSHARE_FIRST = 2 }; /* older headers lack both */
    if (syscall(CLOSE_RANGE, 0, ~0U, UNSHARE_FIRST) == 0)
        return true;
    DIR *listing = unshare(CLONE_FILES) == 0 ? opendir("/proc/thread-self/fd") : NULL;
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        if (*entry->d_name != '.' && atoi(entry->d_name) != dirfd(listing))
            close(atoi(entry->d_name));
    return listing && closedir(listing) == 0;
}

static void *run_task(void *argument) {
    Task *task = argument;
    has_own_descriptors = leave_descriptors();
    task->thread_id = os_thread_id();
    task->result = task->work(task->argument);
    return NULL;
}

void join_thread(pthread_t thread, const uint32_t *thread_id) {
    pthread_join(thread, NULL);
    for (int tries = 0; tries < 1000 && !syscall(SYS_tgkill, getpid(), *thread_id, 0); tries++)
        pause_for(20 * MICROSECOND);
}

int run_apart(int (*work)(void *), void *argument) {
    Task task = {work, argument};
    pthread_t thread;
    if (!start_thread(&thread, run_task, &task))
        return work(argument);
    join_thread(thread, &task.thread_id);
    return task.result;
}

uint32_t os_thread_id(void) {
    return id ?: (id = syscall(SYS_gettid));
}

void os_thread_id_after_fork(void) {
    id = 0;
}
