/* The Python type Store: a reference to one of the core's recordings. _native.pyi documents it. */
#pragma once
#include "bindings/python/compat.h"

extern PyTypeObject StoreType;
