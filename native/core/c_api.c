/* The functions of include/fhelium_trace.h: the smallest binding that the core has. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/warn.h"
#include "core/call_entry.h"
#include "core/call_exit.h"
#include "core/process.h"

#pragma GCC visibility push(default)
#include "include/fhelium_trace.h"
#pragma GCC visibility pop

/* One fhelium_begin() that has not been ended. */
typedef struct Frame {
    struct Frame *outer;
    Call *call; /* NULL if nothing is being recorded for it */
    Site site;
    CallOptions options;
    char name[];
} Frame;

typedef struct {
    Cursor cursor;
    Frame *innermost;
    bool has_destructor;
} Stack;

static _Thread_local Stack stack;
static pthread_key_t stack_key;

#define WARN_ONCE(...)                                                                             \
    do {                                                                                           \
        static atomic_bool given;                                                                  \
        if (!atomic_exchange(&given, true))                                                        \
            print_warning(__VA_ARGS__);                                                            \
    } while (0)

/* The regions that a thread never ended stay counted as open. */
static void end_of_thread(void *unused) {
    for (Frame *frame; (frame = stack.innermost); free(frame)) {
        stack.innermost = frame->outer;
        if (frame->call)
            fht_call_abandon(frame->call, &stack.cursor);
    }
    fht_cursor_assign(&stack.cursor, NULL);
    stack.has_destructor = false;
}

__attribute__((constructor)) static void watch_threads(void) {
    pthread_key_create(&stack_key, end_of_thread);
}

static Frame *push_frame(const char *name) {
    size_t size = strlen(name);
    Frame *frame = malloc(sizeof *frame + size + 1);
    if (!frame)
        return NULL;
    *frame = (Frame){
        .outer = stack.innermost,
        .site = {.module = text_of("", 0), .device = DEVICE_CURRENT, .every = 1},
        .options = {.site = &frame->site, .flops = -1, .bytes = -1},
    };
    frame->site.name = text_of(memcpy(frame->name, name, size + 1), size);
    if (!stack.has_destructor)
        stack.has_destructor = pthread_setspecific(stack_key, &stack) == 0;
    return stack.innermost = frame;
}

static void enter(Frame *frame) {
    bool has_started;
    Call *call = frame->call =
        fht_call_prepare(&frame->options, DEVICE_CURRENT, &stack.cursor, true, &has_started);
    if (!call || has_started)
        return;
    if (call->limit)
        WARN_ONCE("'%.60s' is over a limit on the number, depth or names of regions. It and any "
                  "more like it are counted as one region.",
                  frame->name);
    process_report_notices(call->span.device);
    fht_call_start(call, &frame->options, &stack.cursor);
}

void fhelium_begin(const char *name) {
    int error = errno;
    Frame *frame = NULL;
    if (name && *name)
        frame = push_frame(name);
    else
        WARN_ONCE("fhelium_begin needs a name.");
    if (frame && process_prepare(&stack.cursor))
        enter(frame);
    errno = error;
}

void fhelium_end(const char *name) {
    Frame *frame = stack.innermost;
    if (!name || !*name) {
        WARN_ONCE("fhelium_end needs a name.");
    } else if (!frame || strcmp(frame->name, name)) {
        WARN_ONCE("fhelium_end(\"%.60s\") is ignored: it is not this thread's innermost region.",
                  name);
    } else {
        int error = errno;
        stack.innermost = frame->outer;
        if (frame->call)
            fht_call_exit(frame->call, &stack.cursor, false);
        free(frame);
        errno = error;
    }
}
