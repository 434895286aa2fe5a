/* The frames that are being timed in place, by their address. An address is never dereferenced.
 *
 * A thread takes a frame out of the table while it works on it, so that no other can close it. */
#pragma once
#include "bindings/python/timers.h"

typedef struct TimedFrame {
    const void *address;
    const PyCodeObject *code; /* a thread that ends abruptly leaves its addresses to others */
    Watch *watch;             /* owned, as are the other objects */
    PyObject *generator;      /* a weak reference, or NULL */
    int count;
    Timer *timers[MOST_TIMERS];
    Region *regions[MOST_TIMERS];
    int64_t since_ns; /* if the first timer counts calls: when the frame last began to run */
    bool is_suspended;
    struct TimedFrame *next;
} TimedFrame;

/* NULL when memory runs out. */
TimedFrame *timed_frame_new(Watch *watch, FrameCursor at);

void timed_frame_put(TimedFrame *frame);

/* `object` must be the frame's `code` or its `generator`. NULL if there is no such frame. */
TimedFrame *timed_frame_take(const void *address, const void *object);

/* A list, linked through `next`. `matches` must not run Python code. */
TimedFrame *timed_frames_take_all(bool (*matches)(const TimedFrame *, const void *),
                                  const void *argument);

/* Leave the regions of a frame that is not in the table, and free it. */
void timed_frame_close(TimedFrame *frame, Ending ending);
