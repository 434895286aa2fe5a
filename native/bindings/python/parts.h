/* What module.c puts into `_native`, from the files that nothing else uses. _native.pyi documents
 * each name. */
#pragma once
#include "bindings/python/compat.h"

#include "base/places.h"
#include "core/recording.h"

PyObject *modes_module(void);
int frame_hider_add(PyObject *module);
int monitoring_add(PyObject *module);
void monitoring_end_closed_generators(void);

extern PyTypeObject PausingType, RegionCacheType, StoreType;

PyObject *use_fastpath(PyObject *module, PyObject *wrapper);
PyObject *use_proxy_fastpath(PyObject *module, PyObject *method);
PyObject *follow_collector(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *add_compile_time(PyObject *module, PyObject *ns);
PyObject *set_code_rules(PyObject *module, PyObject *args);
PyObject *use_store(PyObject *module, PyObject *store);
PyObject *stop_sampling(PyObject *module, PyObject *unused);
PyObject *flush_samples(PyObject *module, PyObject *unused);

/* Returns None, or why the system allows no sampling. */
PyObject *sample_into(Recording *recording, double cores);

/* Give the place these two strings, without the GIL. Returns whose Code that file is. */
int place_name(Place *place, PyObject *file, PyObject *function);
