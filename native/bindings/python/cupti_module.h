/* The module `_native.cupti`. _native.pyi documents it. */
#pragma once
#include "bindings/python/compat.h"

PyObject *cupti_module(void);
