#define _GNU_SOURCE
#include "core/sampler.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/locks.h"
#include "base/numbers.h"
#include "base/peek.h"
#include "base/threads.h"
#include "core/control.h"
#include "core/store_file.h"
#include "core/thread_samples.h"
#include "generated/thresholds.h"
#include "stacks/stack_table.h"
#include "stacks/thread_probe.h"
#include "store/clips.h"

/* The rest of the budget is for the copies of the store. */
#define SAMPLING_SHARE 0.8
/* On a core that the program has no use for, sampling counts for this much of its time. */
#define SPARE_CORE_COST (1 / 3.0)
/* The cost of a round is averaged over about this many. */
enum { COST_ROUNDS = 16 };
/* After a start or a fork, the store's file and its copier are left alone for this long: the
 * process may be about to end, or to fork again. */
#define ATTEND_AFTER_NS (50 * MILLISECOND)

_Atomic double sampling_budget = DEFAULT_BUDGET;

/* Held while the thread is started or stopped, and across a fork. */
FORK_SAFE_LOCK(pthread_mutex_t, thread_lock);
static pthread_t thread;
static uint32_t thread_id;
static bool has_thread, is_forking;

/* Held for a whole round. It guards the rest, which changes only under thread_lock too. */
FORK_SAFE_LOCK(pthread_mutex_t, lock);
static pthread_cond_t stopped = PTHREAD_COND_INITIALIZER;
static Recording *recording; /* holds a reference */
static bool is_stopping;
static int64_t due_ns, attend_ns;
static double round_ns, usable_cores;

/* Under load, a sampler that waited for the end of a thread's time slice would mostly find threads
 * asleep. From Linux 6.12 on, a short slice of its own lets it go first. */
static void wake_on_time(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice, priority;
        uint64_t slice_ns, deadline, period;
    } settings;
    prctl(PR_SET_TIMERSLACK, 1);
    if (!syscall(SYS_sched_getattr, 0, &settings, sizeof settings, 0) && !settings.policy) {
        settings.slice_ns = 100 * MICROSECOND;
        syscall(SYS_sched_setattr, 0, &settings, 0);
    }
}

/* A program may confine itself to fewer cores once it has started. */
static double cores_now(void) {
    cpu_set_t allowed;
    bool is_known = !sched_getaffinity(getpid(), sizeof allowed, &allowed);
    return is_known ? least(usable_cores, CPU_COUNT(&allowed)) : usable_cores;
}

/* Reading the process's CPU time takes longer the more threads it has, so that is seldom done. */
static bool has_spare_core(int64_t now) {
    static int64_t read_ns, read_cpu_ns;
    static bool has_one;
    if (now - read_ns > 100 * MILLISECOND) {
        int64_t cpu_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID);
        has_one = cpu_ns - read_cpu_ns < (cores_now() - 0.5) * (now - read_ns);
        samples_note_load(!has_one);
        read_ns = now;
        read_cpu_ns = cpu_ns;
    }
    return has_one;
}

/* The pauses vary, so that they fit no loop of the program's. */
static void take_round(int64_t *cpu_ns) {
    static uint64_t randomness = HASH_MULTIPLIER;
    Round round = samples_take();
    int64_t former_ns = *cpu_ns, now = now_ns();
    double weight = has_spare_core(now) && !round.met_ready ? SPARE_CORE_COST : 1;
    *cpu_ns = thread_cpu_ns();
    round_ns += (weight * (*cpu_ns - former_ns) - round_ns) / COST_ROUNDS;
    double pause_ns = most(SAMPLE_PERIOD_NS, round_ns / (SAMPLING_SHARE * sampling_budget));
    pause_ns = least(pause_ns, SECOND) * (0.5 + (next_random(&randomness) >> 11) * 0x1p-53);
    due_ns = later(round.next_ns, now + pause_ns);
    if (!control_is_running() && clips_cut(INT64_MAX, false))
        *cpu_ns = thread_cpu_ns(); /* cuts soon become rare, so they do not slow the sampling */
}

/* Returns true when the store's file needs attention. */
static int take_rounds(void *unused) {
    int64_t cpu_ns = thread_cpu_ns();
    wake_on_time();
    pthread_mutex_lock(&lock);
    while (!is_stopping && !(store_file_needs_attention() && now_ns() >= attend_ns)) {
        struct timespec deadline = deadline_after(due_ns - now_ns());
        if (now_ns() >= due_ns || pthread_cond_timedwait(&stopped, &lock, &deadline))
            take_round(&cpu_ns);
    }
    bool goes_on = !is_stopping;
    attend_ns = goes_on ? now_ns() + ATTEND_AFTER_NS : attend_ns;
    probe_forget_files();
    pthread_mutex_unlock(&lock);
    return goes_on;
}

/* Sampling needs descriptors of its own, and the store's file needs the program's. */
static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "fhelium_sampler");
    thread_id = os_thread_id();
    while (run_apart(take_rounds, NULL))
        store_file_attend();
    return NULL;
}

/* These need thread_lock. */

static bool start(void) {
    is_stopping = false;
    return virtual_clock || (has_thread = start_thread(&thread, run, NULL));
}

static void stop(void) {
    pthread_mutex_lock(&lock);
    is_stopping = true;
    pthread_cond_signal(&stopped);
    pthread_mutex_unlock(&lock);
    if (has_thread)
        join_thread(thread, &thread_id);
    has_thread = false;
}

static void before_fork(void) {
    pthread_mutex_lock(&thread_lock);
    if (has_thread) {
        int64_t began_ns = now_ns();
        stop();
        samples_begin_fork(began_ns);
        is_forking = true;
    }
    stack_table_lock();
}

static void after_fork_in_parent(void) {
    const FrameReader *reader = is_forking ? frame_reader : NULL;
    stack_table_unlock();
    pthread_mutex_unlock(&thread_lock);
    if (reader)
        reader->resume_after_fork();
}

static void after_fork_in_child(void) {
    stack_table_unlock();
    pthread_cond_init(&stopped, NULL);
    frame_reader = NULL;
    recording = NULL;
    is_forking = false;
    collecting_thread = 0;
}

/* A child that a thread has forked runs no exit handler when that thread returns. It ends with its
 * last thread, so ours must go too. */
static pthread_key_t main_thread_key;

static void after_main_thread(void *unused) {
    fht_sampler_aim(NULL, NULL, 0);
    copier_pause();
}

/* After the copier's handlers, so that before_fork() comes first: this thread starts the copier. */
static void watch_process(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    pthread_key_create(&main_thread_key, after_main_thread);
}

void fht_sampler_resume(void) {
    pthread_mutex_lock(&thread_lock);
    if (is_forking) {
        due_ns += samples_end_fork();
        is_forking = false;
        start();
    }
    pthread_mutex_unlock(&thread_lock);
}

static const char *begin(Recording *given, const FrameReader *reader, double cores) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int word;
    if (!PEEK(&word, &once))
        return "the system does not allow process_vm_readv";
    pthread_once(&once, watch_process);
    if (os_thread_id() == (uint32_t)getpid())
        pthread_setspecific(main_thread_key, &once);
    recording_retain(recording = given);
    frame_reader = reader;
    samples_begin(recording, reader);
    usable_cores = cores;
    due_ns = now_ns();
    attend_ns = due_ns + ATTEND_AFTER_NS;
    return start() ? NULL : "no thread could be started";
}

const char *fht_sampler_aim(Recording *given, const FrameReader *reader, double cores) {
    pthread_mutex_lock(&thread_lock);
    if (recording && recording != given) {
        stop();
        samples_flush();
        fht_recording_release(recording);
        recording = NULL;
        frame_reader = NULL;
        is_forking = false;
    }
    const char *problem = given && !recording ? begin(given, reader, cores) : NULL;
    pthread_mutex_unlock(&thread_lock);
    return problem;
}

void fht_sampler_flush(void) {
    pthread_mutex_lock(&thread_lock);
    pthread_mutex_lock(&lock);
    if (recording)
        samples_flush();
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&thread_lock);
    clips_cut(control_is_running() ? 0 : INT64_MAX, true);
}

void fht_sampler_note_collection(bool begins) {
    collecting_thread = begins ? os_thread_id() : 0;
}
