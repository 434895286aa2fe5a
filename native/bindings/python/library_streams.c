#include "bindings/python/library_streams.h"

enum { MOST_LIBRARIES = 16 };

/* An array library. Its C getter, if it has one, saves the call into Python while the default
 * stream is current. torch's C getter writes the stream through a pointer, and CuPy's returns the
 * stream. */
typedef struct {
    PyObject *getter; /* owned */
    int (*by_pointer)(int, void **);
    intptr_t (*by_value)(int);
} Library;

/* Guarded by the critical section of `callbacks`. */
static Library libraries[MOST_LIBRARIES];
static int library_count;
static Py_ssize_t modules_seen = -1; /* len(sys.modules) at the latest search for libraries */

void library_streams_forget(void) {
    modules_seen = -1;
}

static int find_libraries(void) {
    static const char *const by_value = "intptr_t (int)"; /* Cython's name for the capsule */
    PyObject *found = PyObject_CallMethod(callbacks, "stream_getters", NULL);
    if (!found)
        return -1;
    PyObject *getter, *c_function;
    int count = 0;
    for (; count < Py_MIN(PyTuple_Size(found), MOST_LIBRARIES) &&
           PyArg_ParseTuple(PyTuple_GET_ITEM(found, count), "OO", &getter, &c_function);
         count++) {
        Library *library = &libraries[count];
        *(void **)&library->by_pointer =
            PyLong_Check(c_function) ? PyLong_AsVoidPtr(c_function) : NULL;
        *(void **)&library->by_value = PyCapsule_IsValid(c_function, by_value)
                                           ? PyCapsule_GetPointer(c_function, by_value)
                                           : NULL;
        Py_XSETREF(library->getter, Py_NewRef(getter));
    }
    library_count = count;
    Py_DECREF(found);
    return PyErr_Occurred() ? -1 : 0;
}

static int ask_in_python(PyObject *getter, int ordinal, CUstream *stream, PyObject **owner) {
    Py_INCREF(getter);
    PyObject *answer = PyObject_CallFunction(getter, "i", ordinal);
    Py_DECREF(getter);
    if (!answer)
        return -1;
    if (answer == Py_None) {
        library_streams_forget();
    } else if (PyLong_Check(answer)) {
        *stream = PyLong_AsVoidPtr(answer);
    } else {
        PyObject *handle = PyObject_GetAttrString(answer, "ptr");
        *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
        Py_XDECREF(handle);
    }
    if (*stream > STREAM_LEGACY)
        *owner = Py_NewRef(answer);
    else
        *stream = NULL;
    Py_DECREF(answer);
    return PyErr_Occurred() ? -1 : 0;
}

static int ask(const Library *library, int ordinal, CUstream *stream, PyObject **owner) {
    void *handle;
    if (library->by_pointer && library->by_pointer(ordinal, &handle) == 0 && !handle)
        return 0;
    if (library->by_value && (uintptr_t)library->by_value(ordinal) <= (uintptr_t)STREAM_LEGACY)
        return 0;
    return PyErr_Occurred() ? -1 : ask_in_python(library->getter, ordinal, stream, owner);
}

/* The first library whose current stream is not the default one decides. */
static int current_stream(int ordinal, CUstream *stream, PyObject **owner) {
    static PyObject *modules;
    if (!modules)
        modules = Py_NewRef(PyImport_GetModuleDict());
    *stream = NULL;
    for (int tries = 0; tries < 2; tries++) {
        Py_ssize_t size = PyDict_Size(modules);
        if (size != modules_seen && find_libraries() < 0)
            return absorb_error();
        modules_seen = size;
        for (int index = 0; index < library_count && !*stream; index++)
            if (ask(&libraries[index], ordinal, stream, owner) < 0 && absorb_error() < 0)
                return -1;
        if (*stream || modules_seen >= 0)
            break;
    }
    return 0;
}

int library_streams_apply(Span *span, PyObject **owner) {
    CUstream stream;
    int status;
    Py_BEGIN_CRITICAL_SECTION(callbacks);
    status = current_stream(span->device->ordinal, &stream, owner);
    Py_END_CRITICAL_SECTION();
    if (stream)
        span_use_stream(span, stream);
    return status;
}
