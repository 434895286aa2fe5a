/* CPython's own record of a frame. Only compat.c and compat_threads.c include it. */
#pragma once
#include <Python.h>
#include <stdbool.h>

#define Py_BUILD_CORE
#undef _PyGC_FINALIZED /* the internal headers of 3.12 have their own */
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#elif PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif
#undef Py_BUILD_CORE

#if PY_VERSION_HEX < 0x030B0000
#define CALLER f_back
#define FRAME_SLOTS f_blockstack
typedef PyFrameObject Frame;
#else
#define CALLER previous
#define FRAME_SLOTS localsplus
typedef _PyInterpreterFrame Frame;
#endif

#if PY_VERSION_HEX >= 0x030E0000
#define OBJECT_IN(slot) ((PyObject *)((slot).bits & ~(uintptr_t)3)) /* the rest is a tag */
#else
#define OBJECT_IN(slot) (slot)
#endif

/* From 3.12 on, the interpreter puts a frame of its own wherever C calls Python. */
static inline bool is_entry(const Frame *frame) {
#if PY_VERSION_HEX >= 0x030E0000
    return frame->owner == FRAME_OWNED_BY_INTERPRETER || frame->owner == FRAME_OWNED_BY_CSTACK;
#elif PY_VERSION_HEX >= 0x030C0000
    return frame->owner == FRAME_OWNED_BY_CSTACK;
#else
    return false;
#endif
}

/* What the frame runs. NULL for an entry, and from 3.14 on for a frame that has ended. */
static inline PyObject *executable_of(const Frame *frame) {
#if PY_VERSION_HEX >= 0x030D0000
    return is_entry(frame) ? NULL : OBJECT_IN(frame->f_executable);
#else
    return is_entry(frame) ? NULL : (PyObject *)frame->f_code;
#endif
}
