/* Reads other threads' records in the interpreter while those threads run. As compat.h, this
 * depends on CPython's version. It takes no lock, and only peeks at memory that can change. */
#pragma once
#include "bindings/python/compat.h"
#include "stacks/frame_reader.h"

/* These four are as in a FrameReader. */
int compat_list_threads(KnownThread *threads, int most);
int compat_read_frames(KnownThread thread, RawFrame *frames);
bool compat_is_gil(uintptr_t address);
bool compat_has_left_interpreter(KnownThread thread);

/* Call it once, with the GIL, before those. */
void compat_prepare_sampling(void);

/* A copy of a string, cut short if it does not fit. Only read it. */
typedef union {
    PyCompactUnicodeObject string;
    char bytes[2048];
} StringCopy;

/* Returns the frame's line, or -1 if its code can no longer be read. */
int compat_describe_frame(const RawFrame *frame, StringCopy *file, StringCopy *function);

/* The address of the variable's value in the thread's running context, or NULL. */
const void *compat_peek_variable(KnownThread thread, const PyObject *variable);
