/* The Python type Store: a reference to one of the core's recordings. _native.pyi documents it. */
#pragma once
#include "bindings/python/compat.h"
#include "core/recording.h"

typedef struct {
    PyObject_HEAD Recording *recording;
} StoreObject;

extern PyTypeObject StoreType;
