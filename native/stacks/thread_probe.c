#include "stacks/thread_probe.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/threads.h"

enum { OPEN_FILES = 8 };
/* Threads that only wake now and then, as ours and the driver's do, take less between two calls. */
#define BUSY_HELPERS_NS (20 * MILLISECOND)
/* How much of a CoreUse is left after one more sample. */
#define KEPT_SHARE (1 - 1 / 64.0)

static struct {
    uint32_t thread;
    int descriptor;
} files[OPEN_FILES];

int64_t probe_cpu_ns(uint32_t id) {
    return read_clock(~id << 3 | 6); /* as pthread_getcpuclockid() makes it */
}

/* The program could close a descriptor in its own table, and reuse the number. So without a table
 * of our own, no file is opened. */
static bool read_system_call(uint32_t id, char *text, size_t room) {
    typeof(*files) *file = &files[id % OPEN_FILES];
    if (!has_own_descriptors)
        return false;
    if (file->thread != id) {
        if (file->thread)
            close(file->descriptor);
        snprintf(text, room, "/proc/self/task/%u/syscall", id);
        file->descriptor = open(text, O_RDONLY | O_CLOEXEC);
        file->thread = file->descriptor < 0 ? 0 : id;
    }
    ssize_t size = file->thread ? pread(file->descriptor, text, room - 1, 0) : 0;
    text[later(0, size)] = 0;
    return size > 0;
}

/* The sampler may itself have taken a ready thread's core. So a thread counts as waiting for one
 * only as far as its CPU time falls short of the time in which it was found awake. For a thread
 * that also sleeps, that time is uncertain, and the shortfall must exceed the uncertainty. */
static bool lacks_core(const CoreUse *use, int64_t sample_ns, double draw) {
    double awake_ns = use->running_ns + use->ready_ns, all_ns = awake_ns + use->asleep_ns;
    double doubt_ns = sample_ns + 2 * sqrt(sample_ns * use->used_ns * use->asleep_ns / all_ns);
    double short_ns = awake_ns - use->used_ns;
    return short_ns > doubt_ns && draw * use->ready_ns < short_ns;
}

static enum Doing ask_system(ThreadReading reading, const FrameReader *reader) {
    char text[256], *rest;
    if (!read_system_call(reading.id, text, sizeof text))
        return reading.used_ns > 0.9 * reading.ns ? DOING_RUNNING : DOING_UNEXPLAINED;
    if (*text == 'r')
        return DOING_NO_CORE;
    if (strtol(text, &rest, 10) != SYS_futex)
        return DOING_BLOCKED;
    return reader->is_own_lock(strtoull(rest, NULL, 16)) ? DOING_GIL : DOING_LOCKED;
}

static void add_interval(CoreUse *use, int64_t used_ns, bool is_ready) {
    *use = (CoreUse){KEPT_SHARE * use->used_ns + used_ns, KEPT_SHARE * use->running_ns,
                     KEPT_SHARE * use->ready_ns, KEPT_SHARE * use->asleep_ns, is_ready};
}

void probe_note_sleep(CoreUse *use, int64_t ns) {
    add_interval(use, 0, false);
    use->asleep_ns += ns;
}

enum Doing probe_state(CoreUse *use, ThreadReading reading, const FrameReader *reader,
                       double draw) {
    enum Doing doing = reading.is_on_core ? DOING_RUNNING : ask_system(reading, reader);
    add_interval(use, reading.used_ns, doing == DOING_NO_CORE);
    *(doing == DOING_RUNNING   ? &use->running_ns
      : doing == DOING_NO_CORE ? &use->ready_ns
                               : &use->asleep_ns) += reading.ns;
    return doing == DOING_NO_CORE && !lacks_core(use, reading.ns, draw) ? DOING_RUNNING : doing;
}

/* A thread's `schedstat` has its time on a core, and then its time in the queue for one. */
static void add_scheduling(DIR *tasks, uint32_t id, int64_t *ran_ns, int64_t *waited_ns) {
    char text[64], *rest;
    snprintf(text, sizeof text, "%u/schedstat", id);
    int descriptor = openat(dirfd(tasks), text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    text[later(0, read(descriptor, text, sizeof text - 1))] = 0;
    close(descriptor);
    *ran_ns += strtoll(text, &rest, 10);
    *waited_ns += strtoll(rest, NULL, 10);
}

double probe_helpers_wait(bool (*is_sampled)(uint32_t id)) {
    static struct {
        int64_t ran_ns, waited_ns;
    } before;
    typeof(before) now = {0};
    DIR *tasks = has_own_descriptors ? opendir("/proc/self/task") : NULL;
    if (!tasks)
        return 0;
    for (const struct dirent *entry; (entry = readdir(tasks));) {
        uint32_t id = atoi(entry->d_name);
        if (id && !is_sampled(id))
            add_scheduling(tasks, id, &now.ran_ns, &now.waited_ns);
    }
    closedir(tasks);
    int64_t ran_ns = now.ran_ns - before.ran_ns, waited_ns = now.waited_ns - before.waited_ns;
    before = now;
    return ran_ns > BUSY_HELPERS_NS && waited_ns > 0 ? (double)waited_ns / (ran_ns + waited_ns) : 0;
}

void probe_forget_files(void) {
    memset(files, 0, sizeof files);
}
