/* The module `_native.exact`. _native.pyi documents it. */
#pragma once
#include "bindings/python/compat.h"

PyObject *exact_module(void);
