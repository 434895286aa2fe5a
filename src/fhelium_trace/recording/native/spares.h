/* Each call makes and frees a few small objects. A spare one is quicker than Python's allocator. */
#pragma once
#include <Python.h>

enum { MOST_SPARES = 4 };

/* Of one type. It needs the GIL. */
typedef struct {
    int count;
    PyObject *objects[MOST_SPARES];
} Spares;

static inline void *spares_new(Spares *spares, PyTypeObject *type) {
    return spares->count ? PyObject_Init(spares->objects[--spares->count], type)
                         : PyObject_New(PyObject, type);
}

/* AddressSanitizer must see each object freed. */
static inline void spares_free(Spares *spares, void *object) {
#ifndef __SANITIZE_ADDRESS__
    if (spares->count < MOST_SPARES) {
        spares->objects[spares->count++] = object;
        return;
    }
#endif
    PyObject_Free(object);
}
