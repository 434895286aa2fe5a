/* Tells the core what holds Python's threads up: the collector, compilers, and waits inside a
 * library. In C, so that no traceback and no compiler meets a frame of ours. */
#include "bindings/python/parts.h"

#include "bindings/python/callbacks.h"
#include "core/call_log.h"
#include "core/recorder.h"
#include "core/sampler.h"
#include "listener/call_notes.h"

/* One collection runs at a time. */
PyObject *follow_collector(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    static _Atomic int64_t started_ns;
    if (count < 1 || !PyUnicode_Check(args[0]))
        return PyErr_Format(PyExc_TypeError, "expected the collector's phase");
    bool starts = !PyUnicode_CompareWithASCIIString(args[0], "start");
    int64_t now = fht_now_ns(), since_ns = atomic_exchange(&started_ns, starts ? now : 0);
    fht_sampler_note_collection(starts);
    if (!starts && since_ns)
        fht_pauses_add(PAUSE_GC, now - since_ns);
    Py_RETURN_NONE;
}

PyObject *add_compile_time(PyObject *module, PyObject *ns) {
    long long value = PyLong_AsLongLong(ns);
    if (PyErr_Occurred())
        return NULL;
    fht_pauses_add(PAUSE_COMPILE, value);
    Py_RETURN_NONE;
}

typedef struct {
    PyObject_HEAD PyObject *function, *attributes;
    PyObject *is_on_gpu; /* None for a compiler */
} Pausing;

static PyObject *call_compiler(PyObject *function, PyObject *args, PyObject *keywords) {
    static _Thread_local int depth;
    int64_t started_ns = fht_now_ns();
    depth++;
    PyObject *result = PyObject_Call(function, args, keywords);
    if (--depth == 0)
        fht_pauses_add(PAUSE_COMPILE, fht_now_ns() - started_ns);
    return result;
}

static PyObject *pausing_call(Pausing *self, PyObject *args, PyObject *keywords) {
    if (self->is_on_gpu == Py_None)
        return call_compiler(self->function, args, keywords);
    PyObject *answer =
        fht_notes_epoch() % 2 ? PyObject_Call(self->is_on_gpu, args, NULL) : Py_NewRef(Py_False);
    if (!answer && absorb_error() < 0)
        return NULL;
    bool may_wait = answer == Py_True;
    Py_XDECREF(answer);
    if (!may_wait)
        return PyObject_Call(self->function, args, keywords);
    LibraryWait wait = fht_library_wait_begin();
    PyObject *result = PyObject_Call(self->function, args, keywords);
    fht_library_wait_end(wait);
    return result;
}

static PyObject *pausing_bind(PyObject *self, PyObject *instance, PyObject *type) {
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *pausing_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *function, *is_on_gpu;
    if (!PyArg_ParseTuple(args, "OO", &function, &is_on_gpu))
        return NULL;
    Pausing *self = (Pausing *)PyType_GenericAlloc(type, 0);
    if (self) {
        self->function = Py_NewRef(function);
        self->is_on_gpu = Py_NewRef(is_on_gpu);
    }
    return (PyObject *)self;
}

/* Like a function, it is pickled and copied by name. */
static PyObject *pausing_reduce(PyObject *self, PyObject *unused) {
    return PyObject_GetAttrString(self, "__qualname__");
}

static void pausing_dealloc(Pausing *self) {
    Py_XDECREF(self->function);
    Py_XDECREF(self->attributes);
    Py_XDECREF(self->is_on_gpu);
    PyObject_Free(self);
}

PyTypeObject PausingType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "fhelium_trace.recording._native.Pausing",
    .tp_basicsize = sizeof(Pausing),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = pausing_new,
    .tp_dealloc = (destructor)pausing_dealloc,
    .tp_call = (ternaryfunc)pausing_call,
    .tp_descr_get = pausing_bind,
    .tp_dictoffset = offsetof(Pausing, attributes),
    .tp_methods = (PyMethodDef[]){{"__reduce__", pausing_reduce, METH_NOARGS}, {0}},
    .tp_getset =
        (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {0}},
};
