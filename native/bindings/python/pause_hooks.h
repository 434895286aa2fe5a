/* Tells the core what holds Python's threads up: the collector, compilers, and waits inside a
 * library. In C, so that no traceback and no compiler meets a frame of ours. */
#pragma once
#include "bindings/python/compat.h"

/* These are in _native.pyi. */
extern PyTypeObject PausingType;
PyObject *follow_collector(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *add_compile_time(PyObject *module, PyObject *ns);
