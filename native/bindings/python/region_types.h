/* The Python types Site and Region. _native.pyi documents them. */
#pragma once
#include "bindings/python/region_calls.h"

extern PyTypeObject SiteType, RegionType;

int region_types_add(PyObject *module);

/* A region with the same site and options as `model`, and no open calls. */
Region *region_like(const Region *model);
