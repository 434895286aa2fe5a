/* Each call makes and frees a few small objects. A spare one is quicker than Python's allocator. */
#pragma once
#include <Python.h>

#include "base/hints.h"

enum { MOST_SPARES = 4 };

/* Of one static type. It needs the GIL. */
typedef struct {
    int count;
    PyObject *objects[MOST_SPARES];
} Spares;

/* A spare is not announced again, so tracemalloc gives the line that first allocated it. */
static inline void *spares_new(Spares *spares, PyTypeObject *type) {
    if (unlikely(!spares->count))
        return PyObject_New(PyObject, type);
    PyObject *object = spares->objects[--spares->count];
#if defined(Py_REF_DEBUG) || defined(Py_TRACE_REFS) || defined(Py_GIL_DISABLED) /* more to set */
    PyObject_Init(object, type);
#else
    Py_SET_REFCNT(object, 1);
#endif
    return object;
}

/* AddressSanitizer must see each object freed. */
static inline void spares_free(Spares *spares, void *object) {
#ifndef __SANITIZE_ADDRESS__
    if (likely(spares->count < MOST_SPARES)) {
        spares->objects[spares->count++] = object;
        return;
    }
#endif
    PyObject_Free(object);
}
