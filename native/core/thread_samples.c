#include "core/thread_samples.h"

#include <unistd.h>

#include "base/peek.h"
#include "base/threads.h"
#include "core/call_log.h"
#include "core/control.h"
#include "generated/thresholds.h"
#include "listener/call_notes.h"
#include "listener/feed.h"
#include "listener/listener.h"
#include "stacks/stack_table.h"
#include "stacks/thread_probe.h"
#include "store/step_choice.h"

/* A thread that has not run for some time is looked at again after an eighth of that time, up to
 * this long. Any but the main thread may rest for longer, the more threads there are. */
#define LONGEST_REST_NS (100 * MILLISECOND)
#define REST_A_THREAD_NS (3 * MILLISECOND)
enum { REST_RATIO = 8 };
/* Listing this many threads is cheap enough for each round. More are listed in fewer rounds. */
enum { THREADS_A_ROUND = 8 };
/* A thread that computes for this long after a fork is not waiting for the child. */
#define AFTER_FORK_CPU_NS (50 * MILLISECOND)

typedef struct {
    KnownThread thread;
    CoreUse use;
    RowKey key;         /* of its latest sample */
    bool is_counted;    /* that sample's time goes into the profile */
    bool is_asleep;     /* and nothing about it can change unless its CPU clock moves */
    int64_t booked_ns;  /* its time up to here has been booked */
    int64_t looked_ns;  /* when its CPU clock read */
    int64_t cpu_ns;     /* this */
    int64_t moved_ns;   /* when that clock was last seen to have moved */
    int64_t entered_ns; /* when it was last seen with another stack */
    int64_t met_ns;
    /* Until its CPU clock reads this, a wait is its first after a fork. */
    int64_t forked_until_cpu_ns;
} Watch;

_Atomic uint32_t collecting_thread;

static struct {
    Recording *recording;
    const FrameReader *reader;
    Watch *watches; /* by thread id */
    int count, rounds_unlisted;
    uint32_t main_id;
    int64_t listed_ns;
    uint64_t randomness;
    double helpers_wait; /* as probe_helpers_wait() */
    struct {
        RowKey key;
        uint32_t thread;
        int64_t began_ns;
    } fork;
} all;

void samples_begin(Recording *recording, const FrameReader *reader) {
    free(all.watches);
    steps_choose_anew();
    all = (typeof(all)){recording, reader, .main_id = getpid(), .listed_ns = now_ns(),
                        .randomness = now_ns() | 1};
}

static int by_id(const void *left, const void *right) {
    return ((const Watch *)left)->thread.id - ((const Watch *)right)->thread.id;
}

static Watch *watch_of(uint32_t id) {
    Watch wanted = {.thread.id = id};
    return all.count ? bsearch(&wanted, all.watches, all.count, sizeof wanted, by_id) : NULL;
}

static bool is_sampled(uint32_t id) {
    return watch_of(id);
}

void samples_note_load(bool is_full) {
    all.helpers_wait = is_full ? probe_helpers_wait(is_sampled) : 0;
}

static double draw(void) {
    return (next_random(&all.randomness) >> 11) * 0x1p-53;
}

static void add_sample(Sample sample, int64_t until_ns, int64_t entered_ns) {
    sample.aim = (ProfileAim){&all.recording->process, all.recording->generation};
    profile_add_time(sample.aim, sample.key, until_ns, sample.ns, entered_ns);
    steps_add(&(SpanRecord){until_ns - sample.ns, until_ns, sample.at_ns, sample.key.stack,
                            .thread = sample.thread, .kind = SPAN_SAMPLE,
                            .doing = sample.key.doing},
              1);
    if (call_log_on && control_is_running())
        sample_log_add(&process_samples, sample);
    else if (call_log_awaits_cuda && sample.key.on_main)
        profile_add_watched(sample.aim, sample.key, sample.ns, true);
}

static void book(Watch *watch, int64_t until_ns) {
    Sample sample = {
        .key = watch->key, watch->thread.id, watch->looked_ns, until_ns - watch->booked_ns};
    if (watch->is_counted && sample.ns > 0)
        add_sample(sample, until_ns, watch->entered_ns);
    watch->booked_ns = later(watch->booked_ns, until_ns);
}

/* A thread is taken to have begun, or ended, halfway between two listings. */
static void list_threads(int64_t now) {
    static KnownThread found[MOST_SAMPLED_THREADS];
    int count = all.reader->list_threads(found, MOST_SAMPLED_THREADS);
    Watch *watches = malloc((count + 1) * sizeof *watches);
    int64_t since_ns = all.count ? now - (now - all.listed_ns) / 2 : all.listed_ns;
    if (!watches)
        return;
    for (int index = 0; index < count; index++) {
        Watch *known = watch_of(found[index].id);
        watches[index] = known ? *known : (Watch){.booked_ns = since_ns, .met_ns = since_ns};
        watches[index].thread = found[index];
        if (known)
            known->is_counted = false;
    }
    for (int index = 0; index < all.count; index++)
        book(&all.watches[index], since_ns);
    qsort(watches, count, sizeof *watches, by_id);
    free(all.watches);
    all.watches = watches;
    all.count = count;
    all.listed_ns = now;
    all.rounds_unlisted = count / THREADS_A_ROUND;
}

/* The innermost running call's region. The thread may be entering or leaving calls meanwhile. */
static uint32_t region_of(KnownThread thread) {
    const Cursor *cursor = all.reader->find_cursor(thread);
    Call call = {0};
    uint32_t region = 0;
    if (!cursor || !PEEK(&call.parent, &cursor->call))
        return 0;
    for (int depth = 0; depth < GREATEST_DEPTH && PEEK(&call, call.parent); depth++) {
        if (call.recording != all.recording || thread_id_of(call.thread) != thread.id)
            return 0;
        if (call.running)
            return PEEK(&region, &call.node->stats.owner) ? region : 0;
    }
    return 0;
}

/* A short call that is under way may be on another line by the time that the frames are read. So a
 * call counts only if it is seen both before and after them. A launch can also be long because its
 * thread has lost its core. */
static enum Doing in_cuda(CallerState before, CallerState after, uint32_t stack, int64_t now,
                          bool is_ready, enum Doing otherwise) {
    bool is_same_call = before.is_inside && after.is_inside && before.start_ns == after.start_ns;
    Role role = before.role;
    bool is_launch = role == ROLE_LAUNCH || role == ROLE_GRAPH_LAUNCH;
    if (before.is_in_planner || (before.planning_stack && before.planning_stack == stack))
        return DOING_PLANNING;
    if (is_same_call && is_launch && !is_ready && now - before.start_ns > BLOCKED_LAUNCH_NS)
        return before.is_first_launch ? otherwise : DOING_WAITING;
    if (is_same_call && role == ROLE_WAIT)
        return DOING_WAITING;
    if (is_same_call && (role == ROLE_COPY || role == ROLE_ASYNC_COPY))
        return DOING_COPYING;
    if (is_same_call && (role == ROLE_ALLOCATE || role == ROLE_FREE))
        return DOING_ALLOCATING;
    bool has_just_launched = is_launch && (before.is_inside || now - before.end_ns < LAUNCH_GAP_NS);
    return has_just_launched && otherwise == DOING_RUNNING ? DOING_LAUNCHING : otherwise;
}

/* A thread that is asleep in backward() is taken to do what autograd's thread does for it. One in
 * native code is taken to spin for as long as the threads of its pool wait for a core. */
static void sample(Watch *watch, ThreadReading reading, int64_t now) {
    static RawFrame frames[MOST_FRAMES];
    uint32_t id = watch->thread.id;
    bool has_helper = !reading.is_on_core && notes_backward_caller() == id;
    uint32_t caller = has_helper ? LATEST_CALLER : id;
    bool is_collecting = collecting_thread == id;
    CallerState before = listener_caller_state(caller);
    int count = all.reader->read_frames(watch->thread, frames);
    CallerState after = before.is_inside ? listener_caller_state(caller) : before;
    enum Doing doing = probe_state(&watch->use, reading, all.reader, draw());
    watch->is_asleep = doing >= DOING_BLOCKED && !has_helper;
    if (!(watch->is_counted = id == all.main_id || count))
        return;
    uint32_t stack = count < 0 ? watch->key.stack : stack_number(all.reader, frames, count);
    if (has_helper && doing == DOING_LOCKED)
        doing = DOING_RUNNING;
    if ((doing == DOING_BLOCKED || doing == DOING_LOCKED) &&
        watch->cpu_ns < watch->forked_until_cpu_ns)
        doing = DOING_FIRST_WAIT;
    doing = in_cuda(before, after, stack, now, watch->use.was_ready,
                    is_collecting ? DOING_COLLECTING : doing);
    if (doing == DOING_RUNNING && draw() < all.helpers_wait &&
        all.reader->has_left_interpreter(watch->thread))
        doing = DOING_NO_CORE;
    if (stack != watch->key.stack)
        watch->entered_ns = watch->booked_ns;
    watch->key = (RowKey){stack, region_of(watch->thread), 0, doing, id == all.main_id};
}

static int64_t due_ns(const Watch *watch) {
    int64_t longest_ns = LONGEST_REST_NS + (watch->key.on_main ? 0 : all.count * REST_A_THREAD_NS);
    return watch->looked_ns +
           earlier((watch->looked_ns - watch->moved_ns) / REST_RATIO, longest_ns);
}

/* Such a wait counts only once it has ended, because the thread may be waiting for work that never
 * comes. */
static bool is_parked(const Watch *watch) {
    return watch->key.doing == DOING_LOCKED && !watch->key.on_main;
}

/* A sample stands for half of the time since the previous one, and half of that until the next. */
static void look_at(Watch *watch) {
    int64_t now = now_ns(), cpu_ns = probe_cpu_ns(watch->thread.id);
    int64_t ns = later(1, now - later(watch->looked_ns, watch->met_ns));
    if (watch->looked_ns && !(is_parked(watch) && cpu_ns == watch->cpu_ns))
        book(watch, now - ns / 2);
    if (!cpu_ns) {
        watch->is_counted = false;
    } else if (cpu_ns != watch->cpu_ns || !watch->is_asleep) {
        ThreadReading reading = {watch->thread.id, probe_cpu_ns(watch->thread.id) != cpu_ns, ns};
        reading.used_ns = watch->cpu_ns ? cpu_ns - watch->cpu_ns : earlier(cpu_ns, ns);
        if (watch->looked_ns > watch->moved_ns)
            watch->forked_until_cpu_ns = 0;
        watch->cpu_ns = cpu_ns;
        watch->moved_ns = now;
        sample(watch, reading, now);
    } else {
        probe_note_sleep(&watch->use, ns);
    }
    watch->looked_ns = now;
}

Round samples_take(void) {
    int64_t now = now_ns(), next_ns = now + LONGEST_REST_NS;
    bool met_ready = false;
    if (all.rounds_unlisted-- <= 0)
        list_threads(now);
    for (Watch *watch = all.watches; watch < all.watches + all.count; watch++) {
        /* Resting threads are looked at a little early, so that they share a round. */
        if (due_ns(watch) - (due_ns(watch) - watch->looked_ns) / 4 <= now)
            look_at(watch);
        next_ns = earlier(next_ns, due_ns(watch));
        met_ready |= watch->use.was_ready;
    }
    return (Round){next_ns, met_ready};
}

void samples_flush(void) {
    int64_t now = all.fork.began_ns ?: now_ns();
    for (int index = 0; index < all.count; index++)
        if (!is_parked(&all.watches[index]))
            book(&all.watches[index], now);
}

void samples_begin_fork(int64_t began_ns) {
    const Watch *watch = watch_of(all.fork.thread = os_thread_id());
    all.fork.began_ns = began_ns;
    all.fork.key = (RowKey){stack_of_caller(), watch ? region_of(watch->thread) : 0, 0,
                            DOING_FORKING, all.fork.thread == all.main_id};
}

/* For the forking thread, it is as if its clocks had stood still meanwhile. */
int64_t samples_end_fork(void) {
    int64_t now = now_ns(), ns = now - all.fork.began_ns;
    Watch *watch = watch_of(all.fork.thread);
    if (watch) {
        add_sample((Sample){.key = all.fork.key, all.fork.thread, now, ns}, now, all.fork.began_ns);
        watch->booked_ns += ns;
        watch->moved_ns = watch->looked_ns += ns;
        watch->forked_until_cpu_ns = probe_cpu_ns(all.fork.thread) + AFTER_FORK_CPU_NS;
    }
    all.fork.began_ns = 0;
    return ns;
}
