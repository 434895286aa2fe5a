/* The NVTX ranges that Python code makes are calls like any other of Python's. */
#include "bindings/python/nvtx_ranges.h"

#include "bindings/python/callbacks.h"
#include "bindings/python/python_call.h"

static PyObject *spec; /* owned for good; it stands for all ranges in the callbacks */

int nvtx_ranges_connect(void) {
    spec = spec ?: PyObject_GetAttrString(callbacks, "range_spec");
    return spec ? 0 : -1;
}

bool nvtx_range_can_run(void) {
    return compat_holds_gil() && !PyErr_Occurred();
}

Call *nvtx_range_enter(const CallOptions *options) {
    PythonCall *entered;
    if (python_call_enter(options, spec, options->site->device, &entered) < 0)
        raise_later();
    return (Call *)entered;
}

void nvtx_range_leave(Call *call) {
    python_call_close((PythonCall *)call, RETURNED);
}

void *nvtx_range_held_by(Call *call) {
    return ((PythonCall *)call)->held.stream;
}

static int release(void *object) {
    Py_DECREF((PyObject *)object);
    return 0;
}

void nvtx_range_release_later(void *object) {
    if (Py_IsInitialized())
        Py_AddPendingCall(release, object);
}
