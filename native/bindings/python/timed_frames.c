#include "bindings/python/timed_frames.h"

#include "base/text.h"

enum { BUCKET_BITS = 10 };

/* The critical section of WatchType guards this, and each watch's `open_frames`. */
static TimedFrame *buckets[1 << BUCKET_BITS];

static TimedFrame **bucket_for(const void *address) {
    return &buckets[(uintptr_t)address * HASH_MULTIPLIER >> (64 - BUCKET_BITS)];
}

static Py_ssize_t count_open(Watch *watch, int change) {
    Py_ssize_t open;
    Py_BEGIN_CRITICAL_SECTION(&WatchType);
    open = watch->open_frames += change;
    Py_END_CRITICAL_SECTION();
    return open;
}

TimedFrame *timed_frame_new(Watch *watch, FrameCursor at) {
    TimedFrame *frame = PyMem_Malloc(sizeof *frame);
    if (frame) {
        memset(frame, 0, sizeof *frame);
        frame->address = at.frame;
        frame->code = at.code;
        frame->watch = (Watch *)Py_NewRef(watch);
        count_open(watch, 1);
    }
    return frame;
}

void timed_frame_put(TimedFrame *frame) {
    Py_BEGIN_CRITICAL_SECTION(&WatchType);
    TimedFrame **bucket = bucket_for(frame->address);
    frame->next = *bucket;
    *bucket = frame;
    Py_END_CRITICAL_SECTION();
}

TimedFrame *timed_frame_take(const void *address, const void *object) {
    TimedFrame *frame;
    Py_BEGIN_CRITICAL_SECTION(&WatchType);
    TimedFrame **link = bucket_for(address);
    while ((frame = *link) &&
           (frame->address != address || (frame->code != object && frame->generator != object)))
        link = &frame->next;
    if (frame)
        *link = frame->next;
    Py_END_CRITICAL_SECTION();
    return frame;
}

TimedFrame *timed_frames_take_all(bool (*matches)(const TimedFrame *, const void *),
                                  const void *argument) {
    TimedFrame *taken = NULL;
    Py_BEGIN_CRITICAL_SECTION(&WatchType);
    for (size_t bucket = 0; bucket < Py_ARRAY_LENGTH(buckets); bucket++)
        for (TimedFrame **link = &buckets[bucket], *frame; (frame = *link);) {
            if (matches(frame, argument)) {
                *link = frame->next;
                frame->next = taken;
                taken = frame;
            } else {
                link = &frame->next;
            }
        }
    Py_END_CRITICAL_SECTION();
    return taken;
}

void timed_frame_close(TimedFrame *frame, Ending ending) {
    for (int index = frame->count - 1; index >= 0; index--) {
        region_exit(frame->regions[index], ending);
        Py_DECREF(frame->regions[index]);
        Py_DECREF(frame->timers[index]);
    }
    Watch *watch = frame->watch;
    Py_XDECREF(frame->generator);
    PyMem_Free(frame);
    if (!count_open(watch, -1) && !PyDict_Size(watch->timers))
        timers_notify(watch, "update_events");
    Py_DECREF(watch);
}
