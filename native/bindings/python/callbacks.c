#include "bindings/python/callbacks.h"

#include "core/notices.h"

PyObject *callbacks;
atomic_bool has_store, has_nvtx;

static _Thread_local bool is_own_thread;
static atomic_int own_threads; /* spares all other threads the look at that */

bool in_own_work(void) {
    return own_threads && is_own_thread;
}

void set_own_work(bool is_own) {
    own_threads += is_own - is_own_thread;
    is_own_thread = is_own;
}

int absorb_error(void) {
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    PyErr_NormalizeException(&kind, &error, &traceback);
    if (traceback)
        PyException_SetTraceback(error, traceback);
    PyObject *answer = PyObject_CallMethod(callbacks, "is_the_programs", "O", error);
    bool theirs = answer ? answer == Py_True : !PyErr_GivenExceptionMatches(kind, PyExc_Exception);
    Py_XDECREF(answer);
    PyErr_Restore(kind, error, traceback);
    if (!theirs)
        PyErr_Clear();
    return theirs ? -1 : 0;
}

static int raise_now(void *error) {
    PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)error), error);
    Py_DECREF((PyObject *)error);
    return -1;
}

void raise_later(void) {
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    PyErr_NormalizeException(&kind, &error, &traceback);
    if (Py_AddPendingCall(raise_now, error) < 0)
        Py_DECREF(error);
    Py_XDECREF(kind);
    Py_XDECREF(traceback);
}

static int finish(PyObject *result) {
    Py_XDECREF(result);
    return result ? 0 : absorb_error();
}

static atomic_bool has_jax;

/* Python is asked only when the number of modules has changed. */
static int follow_imports(void) {
    static PyObject *_Atomic modules;
    static _Atomic Py_ssize_t modules_seen;
    if (!modules)
        modules = Py_NewRef(PyImport_GetModuleDict());
    if (PyDict_Size(modules) == modules_seen)
        return 0;
    modules_seen = PyDict_Size(modules);
    has_jax = PyMapping_HasKeyString(modules, "jax");
    return finish(PyObject_CallMethod(callbacks, "modules_changed", NULL));
}

int callbacks_admit(PyObject *spec) {
    if (callbacks && follow_imports() < 0)
        return -1;
    if (has_jax) {
        PyObject *is_tracing = PyObject_CallMethod(callbacks, "jax_is_tracing", NULL);
        int status = finish(is_tracing);
        if (status || is_tracing == Py_True)
            return status;
    }
    if (has_store && !in_own_work())
        return 1;
    PyObject *answer = callbacks ? PyObject_CallMethod(callbacks, "admit", "(O)", spec) : NULL;
    bool is_admitted = answer == Py_True;
    return callbacks ? finish(answer) ?: is_admitted : 0;
}

int callbacks_warn_of_limit(PyObject *spec, Limit limit) {
    static const char *const names[] = {
        [TOO_MANY_REGIONS] = "regions", [TOO_DEEP] = "depth", [NAME_TOO_LONG] = "name"};
    return finish(PyObject_CallMethod(callbacks, "over_limit", "Os", spec, names[limit]));
}

int callbacks_deliver_notices(const Device *device) {
    static const char *const names[] = {
        [NOTICE_NEW_DEVICE] = "device",       [NOTICE_CUPTI_LOST] = "cupti-lost",
        [NOTICE_OWN_CONTEXT] = "own-context", [NOTICE_NO_SUCH_DEVICE] = "no-such-device",
        [NOTICE_DRIVER_ERROR] = "error",      [NOTICE_REMINDER] = "reminder",
    };
    int detail;
    for (Notice notice; (notice = fht_notice_take(device, &detail));) {
        if (finish(PyObject_CallMethod(callbacks, "notice", "si", names[notice], detail)) < 0)
            return -1;
        device = NULL; /* the callback may ask to hear of it again, but at a later call */
    }
    return 0;
}

int callbacks_begin_range(const Node *node, PyObject **range) {
    Text name = node->path->name;
    *range = PyObject_CallMethod(callbacks, "begin_range", "N",
                                 PyUnicode_DecodeUTF8(name.bytes, name.size, "surrogatepass"));
    return *range ? 0 : absorb_error();
}

/* A region can be freed, and its calls closed, while an exception is on its way. */
void callbacks_end_range(PyObject *range) {
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    if (finish(PyObject_CallNoArgs(range)) < 0)
        raise_later();
    Py_DECREF(range);
    PyErr_Restore(kind, error, traceback);
}
