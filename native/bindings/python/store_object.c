/* The Python type Store: a reference to one of the core's recordings. _native.pyi documents it. */
#include "bindings/python/parts.h"

#include <sys/mman.h>

#include "bindings/python/callbacks.h"
#include "bindings/python/current_call.h"
#include "core/recorder.h"
#include "core/store_file.h"

typedef struct {
    PyObject_HEAD Recording *recording;
} StoreObject;

static PyObject *store_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    long long origin_ns, epoch_ns;
    unsigned most_regions;
    if (!PyArg_ParseTuple(args, "LLI", &origin_ns, &epoch_ns, &most_regions))
        return NULL;
    StoreObject *store = PyObject_New(StoreObject, type);
    if (!store)
        return NULL;
    store->recording = fht_recorder_open(origin_ns, epoch_ns, most_regions, current_cursor());
    if (store->recording)
        return (PyObject *)store;
    Py_DECREF(store);
    return PyErr_NoMemory();
}

static PyObject *method_describe(StoreObject *store, PyObject *args) {
    const char *json;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &json, &size))
        return NULL;
    fht_recording_describe(store->recording, json, size);
    Py_RETURN_NONE;
}

static PyObject *method_open_file(StoreObject *store, PyObject *unused) {
    return PyLong_FromLong(WITHOUT_GIL(fht_store_file_open(store->recording)));
}

static PyObject *method_open_file_later(StoreObject *store, PyObject *unused) {
    fht_store_file_promise(store->recording);
    Py_RETURN_NONE;
}

static PyObject *method_sample(StoreObject *store, PyObject *args) {
    double cores;
    return PyArg_ParseTuple(args, "d", &cores) ? sample_into(store->recording, cores) : NULL;
}

/* Zeroed memory. Unlike a bytes object, a map is freed without the GIL. */
static PyObject *new_map(size_t cells, Cell **start) {
    PyObject *module = PyImport_ImportModule("mmap");
    PyObject *map = module ? PyObject_CallMethod(module, "mmap", "ini", -1,
                                                 (Py_ssize_t)(cells * CELL_BYTES), MAP_PRIVATE)
                           : NULL;
    Py_XDECREF(module);
    Py_buffer view;
    if (!map || PyObject_GetBuffer(map, &view, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(map);
        return NULL;
    }
    *start = view.buf;
    PyBuffer_Release(&view);
    return map;
}

/* A small store is copied with the GIL: beside a busy thread, getting it back takes 5 ms. */
static int copy_cells(Recording *recording, Cell *cells, size_t capacity) {
    PyThreadState *thread = capacity > SLICE_CELLS ? PyEval_SaveThread() : NULL;
    memset(cells, 0, capacity * CELL_BYTES); /* takes the page faults before the core's locks */
    int error = fht_store_copy(recording, cells, capacity);
    if (thread)
        PyEval_RestoreThread(thread);
    return error;
}

static PyObject *method_read(StoreObject *store, PyObject *unused) {
    for (size_t slack = 64;; slack *= 8) {
        size_t capacity = store->recording->store.used + slack;
        Cell *cells;
        PyObject *map = new_map(capacity, &cells);
        int error = map ? copy_cells(store->recording, cells, capacity) : 0;
        if (!error)
            return map;
        Py_DECREF(map);
        if (error != ENOSPC)
            return PyErr_NoMemory();
    }
}

PyObject *use_store(PyObject *module, PyObject *store) {
    if (store != Py_None && !Py_IS_TYPE(store, &StoreType))
        return PyErr_Format(PyExc_TypeError, "expected a Store or None");
    has_store = store != Py_None;
    fht_recorder_use(store == Py_None ? NULL : ((StoreObject *)store)->recording, current_cursor());
    Py_RETURN_NONE;
}

static void store_dealloc(StoreObject *store) {
    if (store->recording)
        fht_recording_release(store->recording);
    PyObject_Free(store);
}

PyTypeObject StoreType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "fhelium_trace.recording._native.Store",
    .tp_basicsize = sizeof(StoreObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = store_new,
    .tp_dealloc = (destructor)store_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"describe", (PyCFunction)method_describe, METH_VARARGS},
            {"open_file", (PyCFunction)method_open_file, METH_NOARGS},
            {"open_file_later", (PyCFunction)method_open_file_later, METH_NOARGS},
            {"sample", (PyCFunction)method_sample, METH_VARARGS},
            {"read", (PyCFunction)method_read, METH_NOARGS},
            {0},
        },
};
