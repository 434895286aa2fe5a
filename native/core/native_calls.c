#include "core/native_calls.h"

#include <errno.h>
#include <pthread.h>

#include "base/pages.h"
#include "base/places.h"
#include "generated/thresholds.h"
#include "base/warn.h"
#include "core/call_entry.h"
#include "core/call_exit.h"
#include "core/host_lock.h"
#include "core/process.h"
#include "core/quick_calls.h"
#include "core/settings.h"

/* So deep a stack mostly comes from a region that is begun in a loop, and never ended. */
enum { MOST_FRAMES = 4096 };

typedef struct Stack {
    Frame *outermost, *innermost;
    int depth;
    QuickThread *quick;
    Cursor cursor; /* at the latest call that was entered the ordinary way */
} Stack;

static _Thread_local Stack stack;
static pthread_key_t stack_key;

static void end_of_thread(void *unused) {
    if (stack.innermost)
        frame_leave(stack.outermost, false);
    for (Frame *frame; (frame = stack.outermost); free(frame)) {
        stack.outermost = frame->inner;
        free(frame->spare);
        free(frame->texts);
    }
    fht_cursor_assign(&stack.cursor, NULL);
    quick_calls_end_thread();
}

static void watch_threads(void) {
    pthread_key_create(&stack_key, end_of_thread);
}

Frame *frame_innermost(void) {
    return stack.innermost;
}

static bool watch_this_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_threads);
    stack.quick = quick_thread();
    return pthread_setspecific(stack_key, &stack) == 0;
}

static Frame *new_frame(Frame *outer) {
    Frame *frame = watch_this_thread() ? calloc_apart(sizeof *frame) : NULL;
    if (frame) {
        frame->outer = outer;
        frame->stack = &stack;
        places_follow_native_frames(&stack.depth);
    }
    return frame;
}

Frame *frame_prepare(Frame *outer) {
    if (outer && outer->stack->depth == MOST_FRAMES) {
        WARN_ONCE("%d regions are open on one thread, so '%.60s' is given up. Is a fhelium_end "
                  "missing?",
                  MOST_FRAMES, outer->site.name.bytes);
        frame_leave(outer, false);
        outer = stack.innermost;
    }
    Frame **place = outer ? &outer->inner : &stack.outermost;
    Frame *frame = *place = *place ?: new_frame(outer);
    if (frame) {
        Site *site = &frame->site;
        site->module = text_of("", 0);
        site->device = DEVICE_CURRENT;
        site->stream = NULL;
        site->has_stream = site->sync = site->root = site->declared = site->is_hook = false;
        site->is_native = true;
        site->every = 1;
        site->warmup = 0;
        site->interval_ns = 0;
        site->cached.generation = 0;
        frame->options = (CallOptions){.site = &frame->site, .flops = -1, .bytes = -1};
        frame->is_misnamed = false;
    }
    return frame;
}

bool frame_copy_texts(Frame *frame, Text name, Text key) {
    size_t size = name.size + 1 + key.size;
    if (size > frame->room) {
        free(frame->texts);
        frame->room = (frame->texts = calloc_apart(2 * size)) ? 2 * size : 0;
    }
    char *space = frame->texts;
    if (!space)
        return false;
    frame->site.name = text_copy(name, &space);
    *space++ = '\0';
    frame->options.key = text_copy(key, &space);
    return true;
}

static Call *enter_ordinarily(const CallOptions *options, int device, const Cursor *interpreters) {
    Cursor *cursor = &stack.cursor;
    fht_cursor_assign(cursor, interpreters);
    cursor->task = interpreters ? interpreters->task : NULL;
    if (!process_prepare(cursor))
        return NULL;
    Call *call = fht_call_prepare(options, device, cursor, true);
    if (!call || call->options)
        return call;
    if (call->limit)
        WARN_ONCE("'%.*s' is over a limit on the number, depth or names of regions. It and any "
                  "more like it are counted as one region.",
                  (int)earlier(60, options->site->name.size), options->site->name.bytes);
    process_follow_cuda(call->span.device);
    if (options->site->sync && call->span.device)
        fht_call_drain(call);
    fht_call_begin_span(call);
    fht_call_start(call, options, cursor);
    return call;
}

void frame_enter(Frame *frame, const void *tag) {
    const Cursor *interpreters = interpreter ? interpreter->cursor() : NULL;
    Stack *own = frame->stack;
    frame->tag = tag;
    own->innermost = frame;
    own->depth++;
    Call *call = frame->spare, *interpreted = interpreters ? interpreters->call : NULL;
    if (!call || !fht_is_on || !quick_call_enter(own->quick, call, &frame->options, interpreted)) {
        int error = errno;
        call = enter_ordinarily(&frame->options, frame->site.device, interpreters);
        errno = error;
    }
    if ((frame->call = call))
        own->quick->innermost = call;
}

static void wait_for_device(Call *call) {
    Span waited;
    fht_call_end_span(call, &waited);
    if (waited.device)
        fht_call_wait(call, &waited);
}

/* The cursor is of no task, so the call closes as one that other cursors may still point at. */
static void leave_ordinarily(Frame *frame, bool has_ended) {
    Call *call = frame->call;
    Cursor cursor = {call, &cursor};
    if (!has_ended) {
        fht_call_discard(call, &cursor, false);
        return;
    }
    if (frame->site.sync)
        wait_for_device(call);
    bool is_short = now_ns() - call->entered_ns < EXPLAINED_CALL_NS / 2;
    if (is_short)
        quick_calls_allow(call);
    fht_call_exit(call, &cursor, false);
    if (is_short && !frame->spare)
        frame->spare = quick_call_new();
}

static Call *call_around(const Frame *frame) {
    for (frame = frame->outer; frame && !frame->call;)
        frame = frame->outer;
    return frame ? frame->call : NULL;
}

static void leave_innermost(Frame *frame, bool has_ended) {
    Stack *own = frame->stack;
    Call *call = frame->call;
    bool is_done = !call || (has_ended && call->is_quick && quick_call_exit(own->quick, call));
    if (!is_done) {
        int error = errno;
        if (call->is_quick)
            quick_calls_promote();
        if (call == frame->spare)
            frame->spare = NULL;
        leave_ordinarily(frame, has_ended);
        process_follow_cuda(NULL);
        errno = error;
    }
    own->quick->innermost = call_around(frame);
    own->innermost = frame->outer;
    own->depth--;
    frame->tag = NULL;
}

void frame_leave(Frame *frame, bool has_ended) {
    while (frame->stack->innermost != frame)
        leave_innermost(frame->stack->innermost, false);
    leave_innermost(frame, has_ended);
}

Call *loose_call_enter(const CallOptions *options) {
    int device = places_is_drivers_thread() ? DEVICE_HOST : options->site->device;
    const Cursor *interpreters = interpreter ? interpreter->cursor() : NULL;
    Call *call = watch_this_thread() ? enter_ordinarily(options, device, interpreters) : NULL;
    if (call)
        quick_calls_add_loose(call);
    return call;
}

/* The region log shows the thread leaving the call only if that is its innermost one. */
void loose_call_leave(Call *call, bool has_ended) {
    Cursor cursor = {.task = &cursor};
    if (!has_ended) {
        fht_call_discard(call, &cursor, false);
        return;
    }
    const Cursor *interpreters = interpreter ? interpreter->cursor() : &cursor;
    host_lock();
    if (innermost_of_thread(interpreters) == call)
        cursor.call = call;
    host_unlock();
    if (places_is_drivers_thread()) {
        call->span.untimed = CALLS_NO_DEVICE;
        call->has_ended_span = true;
    } else if (call->options->site->sync) {
        wait_for_device(call);
    }
    fht_call_exit(call, &cursor, false);
    process_follow_cuda(NULL);
}
