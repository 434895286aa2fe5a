/* Each call makes and frees a few small objects. A spare one is quicker than Python's allocator. */
#pragma once
#include <Python.h>

#include "base/hints.h"

enum { FREELIST_LENGTH = 4 };

/* Of one static type. It needs the GIL. */
typedef struct {
    int count;
    PyObject *objects[FREELIST_LENGTH];
} Freelist;

/* A spare is not announced again, so tracemalloc gives the line that first allocated it. */
static inline void *freelist_new(Freelist *freelist, PyTypeObject *type) {
    if (unlikely(!freelist->count))
        return PyObject_New(PyObject, type);
    PyObject *object = freelist->objects[--freelist->count];
#if defined(Py_REF_DEBUG) || defined(Py_TRACE_REFS) || defined(Py_GIL_DISABLED) /* more to set */
    PyObject_Init(object, type);
#else
    Py_SET_REFCNT(object, 1);
#endif
    return object;
}

/* AddressSanitizer must see each object freed. */
static inline void freelist_free(Freelist *freelist, void *object) {
#ifndef __SANITIZE_ADDRESS__
    if (likely(freelist->count < FREELIST_LENGTH)) {
        freelist->objects[freelist->count++] = object;
        return;
    }
#endif
    PyObject_Free(object);
}
