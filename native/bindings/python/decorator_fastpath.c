/* Runs a decorated function's wrapper without its Python frame, which in a real program, with cold
 * caches, costs more than the recording does.
 *
 * The wrapper stays an ordinary function: only the entry point that the interpreter calls is
 * swapped. So its Python body must do the same, and is what torch.compile traces, what a copy gets,
 * and what runs in any case that is not the plain one. */
#include "bindings/python/objects.h"

/* The wrapper's closure, in the order of the names: see _plain_function in wrappers.py. */
enum { CELL_FUNCTION, CELL_IS_TRACING, CELL_SITE, CELLS };

/* The interpreter runs Python functions without the C stack, so a wrapper that is called while
 * this many are open, on all threads together, goes back to it for good. */
enum { DEEPEST = 64 };
static int depth;

static vectorcallfunc in_python;

static PyObject *cell(PyObject *wrapper, int index) {
    PyObject *closure = PyFunction_GET_CLOSURE(wrapper);
    return PyCell_GET(PyTuple_GET_ITEM(closure, index));
}

/* torch.compile and debuggers hook into the running of frames, and must be given ours. */
static bool frames_are_hooked(void) {
    return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) !=
           _PyEval_EvalFrameDefault;
}

static void leave(Region *region, bool raised) {
    if (!raised) {
        call_exit(region, false);
        return;
    }
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    call_exit(region, kind != PyExc_GeneratorExit);
    PyErr_Restore(kind, error, traceback);
}

static PyObject *call_timed(PyObject *function, Site *site, PyObject *const *args, size_t count,
                            PyObject *names) {
    Region *region = (Region *)region_new(site, Py_None, -1, -1);
    PyObject *result = NULL;
    if (region && call_enter(region, site->device) == 0) {
        result = PyObject_Vectorcall(function, args, count, names);
        leave(region, !result);
    }
    Py_XDECREF(region);
    return result;
}

static PyObject *fastpath_call(PyObject *wrapper, PyObject *const *args, size_t count,
                               PyObject *names) {
    PyObject *function = cell(wrapper, CELL_FUNCTION), *site = cell(wrapper, CELL_SITE);
    if (!function || !site || !Py_IS_TYPE(site, &SiteType) || frames_are_hooked())
        return in_python(wrapper, args, count, names);
    Site *own = (Site *)Py_NewRef(site);
    if (++depth > DEEPEST)
        ((PyFunctionObject *)wrapper)->vectorcall = in_python;
    Py_INCREF(function);
    PyObject *result = recorder.on ? call_timed(function, own, args, count, names)
                                   : PyObject_Vectorcall(function, args, count, names);
    depth--;
    Py_DECREF(function);
    Py_DECREF(own);
    return result;
}

PyObject *use_fastpath(PyObject *module, PyObject *wrapper) {
    PyObject *closure = PyFunction_Check(wrapper) ? PyFunction_GET_CLOSURE(wrapper) : NULL;
    if (!closure || PyTuple_GET_SIZE(closure) != CELLS)
        return PyErr_Format(PyExc_TypeError, "expected a plain function's wrapper");
    if (!in_python)
        in_python = ((PyFunctionObject *)wrapper)->vectorcall;
#if PY_VERSION_HEX >= 0x030C0000
    PyFunction_SetVectorcall((PyFunctionObject *)wrapper, fastpath_call);
#else
    ((PyFunctionObject *)wrapper)->vectorcall = fastpath_call;
#endif
    Py_RETURN_NONE;
}
