/* Calls into Python, for what is rare. */
#include "bindings/python/objects.h"

#include "core/exact_mode.h"

static uint64_t devices_told;
static int failure_told;
static _Thread_local bool in_own_work;
static int threads_in_own_work; /* spares the others the look at that */

bool hooks_in_own_work(void) {
    return unlikely(threads_in_own_work) && in_own_work;
}

void hooks_set_own_work(bool is_own) {
    threads_in_own_work += is_own - in_own_work;
    in_own_work = is_own;
}

int absorb_error(void) {
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    PyErr_NormalizeException(&kind, &error, &traceback);
    if (traceback)
        PyException_SetTraceback(error, traceback);
    PyObject *answer = PyObject_CallMethod(recorder.hooks, "is_the_programs", "O", error);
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

RARE static int finish(PyObject *result) {
    Py_XDECREF(result);
    return result ? 0 : absorb_error();
}

/* Borrowed; NULL if the tree has yet to place the region there. */
static PyObject *known_node(PyObject *children, const Region *region) {
    Site *site = region->site;
    bool is_bare = region->key == Py_None;
    if (likely(is_bare && site->latest.siblings == children &&
               site->latest.generation == recorder.store->generation))
        return (PyObject *)site->latest.node;
    PyObject *found = PyDict_GetItemWithError(children, region->ident);
    if (found && is_bare) {
        site->latest.generation = recorder.store->generation;
        site->latest.siblings = children;
        site->latest.node = (Node *)found;
    }
    return found;
}

/* Sets `node` to a new reference, or to NULL when the call is not to be recorded. */
int hooks_find_node(Node *parent, Region *region, Node **node) {
    PyObject *found = NULL;
    PyObject *children = parent           ? parent->children
                         : recorder.store ? recorder.store->children
                                          : NULL;
    if (likely(children && !hooks_in_own_work() && (found = known_node(children, region))))
        Py_INCREF(found);
    else if (!PyErr_Occurred())
        found = PyObject_CallMethod(recorder.hooks, "find_node", "OOOO",
                                    parent ? parent->place : Py_None, region->site->spec,
                                    region->key, region->ident);
    if (likely(found && Py_IS_TYPE(found, &NodeType))) {
        *node = (Node *)found;
        return 0;
    }
    *node = NULL;
    return finish(found);
}

RARE static int tell(const char *what, int detail) {
    return finish(PyObject_CallMethod(recorder.hooks, "notice", "si", what, detail));
}

int hooks_tell_news(const Device *device) {
    static const char *const remarks[] = {"own-context", "no-such-device"};
    if (unlikely(device && !(devices_told >> device->ordinal & 1))) {
        devices_told |= 1ULL << device->ordinal;
        if (tell("device", device->ordinal) < 0)
            return -1;
    }
    if (unlikely(exact_on) && exact_was_lost() && tell("cupti-lost", 0) < 0)
        return -1;
    for (int bit = 0; unlikely(span_remarks) && bit < 2; bit++) {
        bool due = span_remarks >> bit & 1;
        span_remarks &= ~(1 << bit);
        if (due && tell(remarks[bit], 0) < 0)
            return -1;
    }
    if (unlikely(driver_failure() != failure_told)) {
        failure_told = driver_failure();
        if (failure_told && failure_told != CUDA_DEINITIALIZED)
            return tell("error", failure_told);
    }
    return 0;
}

APART int hooks_begin_range(const Node *node, PyObject **range) {
    *range = PyObject_CallMethod(recorder.hooks, "begin_range", "(O)", node->place);
    return *range ? 0 : absorb_error();
}

/* A region can be freed, and its calls closed, while an exception is on its way. */
APART void hooks_end_range(PyObject *range) {
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    if (finish(PyObject_CallNoArgs(range)) < 0)
        raise_later();
    Py_DECREF(range);
    PyErr_Restore(kind, error, traceback);
}

void hooks_forget_devices(void) {
    devices_told = 0;
}

void hooks_forget(void) {
    streams_forget();
    failure_told = span_remarks = 0;
}
