/* Calls into Python, for what is rare or known only to a library. */
#include "objects.h"

static PyObject *stream_getters; /* tuple */
static Py_ssize_t modules_seen = -1;
static uint64_t devices_told;
static int failure_told;

/* No fault of ours reaches the program, but a Ctrl-C that lands in our code does. */
static int absorb_error(void) {
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return -1;
    PyErr_Clear();
    return 0;
}

static int finish(PyObject *result) {
    Py_XDECREF(result);
    return result ? 0 : absorb_error();
}

/* Sets `node` to a new reference, or to NULL when the call is not to be recorded. */
int hooks_find_node(Node *parent, Region *region, Node **node) {
    PyObject *found = NULL;
    PyObject *children = parent           ? parent->children
                         : recorder.store ? recorder.store->children
                                          : NULL;
    if (children && (found = PyDict_GetItemWithError(children, region->ident)))
        Py_INCREF(found);
    else if (!PyErr_Occurred())
        found = PyObject_CallMethod(recorder.hooks, "find_node", "OOOO",
                                    parent ? parent->place : Py_None, region->site->spec,
                                    region->key, region->ident);
    if (found && Py_IS_TYPE(found, &NodeType)) {
        *node = (Node *)found;
        return 0;
    }
    *node = NULL;
    return finish(found);
}

/* A getter gives a handle, or an object with a `ptr` that has to outlive the call. */
static int ask_getter(PyObject *getter, PyObject *ordinal, CUstream *stream, PyObject **owner) {
    static PyObject *ptr;
    if (!ptr && !(ptr = PyUnicode_InternFromString("ptr")))
        return absorb_error();
    PyObject *answer = PyObject_CallOneArg(getter, ordinal);
    if (!answer)
        return absorb_error();
    if (answer == Py_None) { /* its library has become ready: get the real getter */
        Py_DECREF(answer);
        modules_seen = -1;
        return 0;
    }
    PyObject *handle = PyLong_Check(answer) ? Py_NewRef(answer) : PyObject_GetAttr(answer, ptr);
    *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(handle);
    if (*stream == STREAM_LEGACY)
        *stream = NULL;
    if (*stream)
        *owner = answer;
    else
        Py_DECREF(answer);
    return PyErr_Occurred() ? absorb_error() : 0;
}

/* The first library whose current stream is not the default one decides. */
static int ask_libraries(int ordinal, CUstream *stream, PyObject **owner) {
    *stream = NULL;
    Py_ssize_t modules = PyDict_Size(PyImport_GetModuleDict());
    if (modules != modules_seen) {
        PyObject *getters = PyObject_CallMethod(recorder.hooks, "stream_getters", NULL);
        if (!getters || !PyTuple_Check(getters))
            return finish(getters);
        Py_XSETREF(stream_getters, getters);
        modules_seen = modules;
    }
    PyObject *getters = Py_NewRef(stream_getters), *number = PyLong_FromLong(ordinal);
    int status = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(getters) && !*stream && !status; i++)
        status = ask_getter(PyTuple_GET_ITEM(getters, i), number, stream, owner);
    Py_DECREF(number);
    Py_DECREF(getters);
    return status;
}

int hooks_current_stream(int ordinal, CUstream *stream, PyObject **owner) {
    int status = ask_libraries(ordinal, stream, owner);
    return status || *stream || modules_seen >= 0 ? status : ask_libraries(ordinal, stream, owner);
}

static int tell(const char *what, int detail) {
    return finish(PyObject_CallMethod(recorder.hooks, "notice", "si", what, detail));
}

int hooks_tell_news(const Device *device) {
    static const char *const remarks[] = {"own-context", "no-such-device"};
    if (device && !(devices_told >> device->ordinal & 1)) {
        devices_told |= 1ULL << device->ordinal;
        if (tell("device", device->ordinal) < 0)
            return -1;
    }
    for (int bit = 0; span_remarks && bit < 2; bit++) {
        bool due = span_remarks >> bit & 1;
        span_remarks &= ~(1 << bit);
        if (due && tell(remarks[bit], 0) < 0)
            return -1;
    }
    if (driver_failure() != failure_told) {
        failure_told = driver_failure();
        if (failure_told && failure_told != CUDA_DEINITIALIZED)
            return tell("error", failure_told);
    }
    return 0;
}

void hooks_forget_devices(void) {
    devices_told = 0;
}

void hooks_forget(void) {
    modules_seen = -1;
    failure_told = span_remarks = 0;
}
