/* What an interpreter must offer for its threads to be sampled. None of these functions takes the
 * interpreter's lock, and each copes with threads that are running or have ended. */
#pragma once
#include "base/places.h"

/* Of a deeper stack, only the innermost frames are read. */
enum { MOST_FRAMES = 1024 };

typedef struct {
    const void *code;
    uint64_t mark; /* differs, as a rule, for other code that gets the same address */
    int offset;    /* of the running instruction */
} RawFrame;

typedef struct {
    const void *state; /* the interpreter's record of the thread */
    uint32_t id;       /* the system's number for it */
} KnownThread;

typedef struct {
    /* Newest first. Returns how many there are. */
    int (*list_threads)(KnownThread *threads, int most);
    /* Innermost first. Returns how many there are, or -1 if they changed too fast to be read. A
     * thread with no `state` is the calling one. */
    int (*read_frames)(KnownThread thread, RawFrame *frames);
    /* Find the frame's file, function and line. Returns whose code it is, a Code, or -1. */
    int (*describe)(const RawFrame *frame, Place *place);
    /* The address of the thread's Cursor, or NULL. Only peek at it. */
    const void *(*find_cursor)(KnownThread thread);
    /* Whether a futex at this address is that of the interpreter's lock. */
    bool (*is_own_lock)(uintptr_t address);
    /* Whether the thread is in native code that has let go of that lock. */
    bool (*has_left_interpreter)(KnownThread thread);
    /* A fork has just returned. Call fht_sampler_resume() once the interpreter is done with it. */
    void (*resume_after_fork)(void);
} FrameReader;
