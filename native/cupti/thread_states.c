#include "cupti/thread_states.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_THREADS = 1024 };
#define AUTOGRAD_NAME "pt_autograd"

typedef struct {
    uint32_t id;
    Scope *scope; /* owned */
    bool unseen;  /* it is in a call that has no scope */
    int lending;  /* how many calls of backward() it is in */
    enum { UNASKED, ORDINARY, AUTOGRAD } kind;
} Thread;

static Thread threads[MOST_THREADS];
static int count, lenders, unknown_lenders;
static bool unseen_at_first;

void threads_reset(uint64_t place, int lending) {
    while (count)
        scope_point(&threads[--count].scope, NULL);
    lenders = 0;
    unknown_lenders = lending;
    unseen_at_first = place != OUTSIDE;
}

/* A call can be ended from elsewhere, which leaves its thread in the call around it. */
static Scope *innermost(const Thread *thread) {
    Scope *scope = thread->scope;
    while (scope && !scope->is_open)
        scope = scope->parent;
    return scope;
}

/* Threads end without notice, so in a full table one that is in no call gives up its place. */
static Thread *find(uint32_t id) {
    Thread *spare = NULL;
    for (Thread *thread = threads; thread < threads + count; thread++) {
        if (thread->id == id)
            return thread;
        if (count == MOST_THREADS && !innermost(thread) && !thread->lending && !thread->unseen)
            spare = thread;
    }
    if (count < MOST_THREADS)
        spare = &threads[count++];
    if (spare) {
        scope_point(&spare->scope, NULL);
        *spare = (Thread){.id = id, .unseen = unseen_at_first};
    }
    return spare;
}

static bool is_autograds(Thread *thread) {
    if (thread->kind == UNASKED) {
        char path[64], name[sizeof AUTOGRAD_NAME] = "";
        snprintf(path, sizeof path, "/proc/self/task/%u/comm", thread->id);
        int file = open(path, O_RDONLY | O_CLOEXEC);
        bool named = file >= 0 && read(file, name, sizeof name - 1) > 0;
        thread->kind = named && !strcmp(name, AUTOGRAD_NAME) ? AUTOGRAD : ORDINARY;
        if (file >= 0)
            close(file);
    }
    return thread->kind == AUTOGRAD;
}

static void spoil_apart_from(Scope *scope, const Scope *other) {
    for (; scope && !scope_is_within(other, scope); scope = scope->parent)
        scope->spoiled = true;
}

/* A thread that is not where it says has switched tasks unseen. Only the calls around all of them
 * still know what they launched. */
static void move(Thread *thread, const Step *step) {
    Scope *here = innermost(thread), *from = scope_find(step->other), *to = scope_find(step->call);
    if (here != from) {
        spoil_apart_from(here, from);
        spoil_apart_from(from, here);
        spoil_apart_from(to, here);
    }
    scope_point(&thread->scope, to);
    thread->unseen = !to && step->call != OUTSIDE;
}

bool threads_follow(const Step *step) {
    Thread *thread = find(step->thread);
    if (!thread)
        return false;
    if (step->kind == STEP_MOVE) {
        move(thread, step);
    } else if (step->other) {
        unknown_lenders -= unknown_lenders > 0;
    } else if (!is_autograds(thread)) { /* a checkpoint calls backward() again from there */
        int change = step->kind == STEP_LEND ? 1 : -(thread->lending > 0);
        thread->lending += change;
        lenders += change;
    }
    return true;
}

static bool is_on_stream(const Thread *thread, uint64_t stream) {
    Scope *scope = innermost(thread);
    return scope && stream && scope->opened.stream == stream;
}

/* Of several threads in backward(), the one on the work's stream. If that does not settle it, none
 * of their calls can be told from the others. */
static const Thread *lender_of(uint64_t stream) {
    const Thread *any = NULL, *same = NULL;
    int all = 0, on_stream = 0;
    for (const Thread *thread = threads; thread < threads + count; thread++)
        if (thread->lending) {
            all++;
            any = thread;
            if (is_on_stream(thread, stream) && ++on_stream)
                same = thread;
        }
    if (!unknown_lenders && (all == 1 || on_stream == 1))
        return all == 1 ? any : same;
    for (const Thread *thread = threads; stream && thread < threads + count; thread++)
        if (thread->lending && (unknown_lenders || !on_stream || is_on_stream(thread, stream)))
            spoil_apart_from(innermost(thread), NULL);
    return NULL;
}

Claim threads_claim(uint32_t id, uint64_t stream) {
    Thread *thread = id ? find(id) : NULL;
    if (!thread)
        return (Claim){0};
    Claim claim = {.own = innermost(thread)};
    const Thread *decides = thread;
    if (lenders + unknown_lenders && is_autograds(thread) && (decides = lender_of(stream)))
        claim.lender = innermost(decides);
    claim.outside = !claim.own && !claim.lender && decides && !decides->unseen;
    return claim;
}
