/* Finds the program's line for the core, on the calling thread and without the GIL. */
#pragma once
#include "bindings/python/compat.h"

/* `set_code_rules` in _native.pyi. */
PyObject *set_code_rules(PyObject *module, PyObject *args);
