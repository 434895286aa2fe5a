/* Keeps a core Cursor for each thread, task and greenlet, in a context variable. */
#pragma once
#include "bindings/python/compat_threads.h"
#include "core/call.h"

typedef struct CursorObject CursorObject;

/* The caller's cursor, for the length of one operation. */
typedef struct {
    Cursor *cursor;       /* pass this to the core */
    CursorObject *object; /* owned: what `cursor` lies in, or NULL while it is `copy` */
    Cursor copy;
    bool was_unset; /* the variable had never been set in this context */
} Position;

int current_call_init(void);

/* It sets no variable and runs no Python code, so it is safe in a deallocator. */
void position_acquire(Position *position);

/* Make the moves of this cursor, past and future, the context's own. */
void position_publish(Position *position);

void position_release(Position *position);

/* The caller's cursor, to read only. It needs no GIL, and lasts until the thread runs Python. */
const Cursor *current_cursor(void);

/* As `find_cursor` in a FrameReader. */
const void *peek_cursor(KnownThread thread);
