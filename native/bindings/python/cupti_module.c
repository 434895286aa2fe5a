#include "bindings/python/cupti_module.h"

#include "bindings/python/current_call.h"
#include "core/call_log.h"

static PyObject *load(PyObject *module, PyObject *path) {
    PyObject *encoded;
    if (!PyUnicode_FSConverter(path, &encoded))
        return NULL;
    const char *problem = fht_cupti_load(PyBytes_AS_STRING(encoded));
    Py_DECREF(encoded);
    return problem ? PyUnicode_DecodeFSDefault(problem) : Py_NewRef(Py_None);
}

static PyObject *other_client(PyObject *module, PyObject *unused) {
    PyThreadState *thread = PyEval_SaveThread();
    bool has_clock, is_taken = fht_cupti_has_other_client(&has_clock);
    PyEval_RestoreThread(thread);
    return Py_BuildValue("NN", PyBool_FromLong(is_taken), PyBool_FromLong(has_clock));
}

static PyObject *start(PyObject *module, PyObject *for_regions) {
    Position position;
    position_acquire(&position);
    PyThreadState *thread = PyEval_SaveThread();
    int error = fht_cupti_start(for_regions == Py_True, position.cursor);
    PyEval_RestoreThread(thread);
    position_release(&position);
    return PyLong_FromLong(error);
}

static PyObject *stop(PyObject *module, PyObject *at_once) {
    Position position;
    position_acquire(&position);
    PyThreadState *thread = PyEval_SaveThread();
    fht_cupti_stop(at_once == Py_True, position.cursor);
    PyEval_RestoreThread(thread);
    position_release(&position);
    Py_RETURN_NONE;
}

static PyObject *poll_now(PyObject *module, PyObject *unused) {
    Totals totals;
    PyThreadState *thread = PyEval_SaveThread();
    int64_t attributed_ns = fht_cupti_poll(&totals);
    PyEval_RestoreThread(thread);
    return Py_BuildValue("L(ddd)", (long long)attributed_ns, totals.kernel_ns, totals.other_ns,
                         totals.dropped);
}

static PyObject *is_running(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(fht_cupti_is_running());
}

/* In C, so that neither a traceback nor torch.compile meets a frame of ours. */
static PyObject *call_in_backward(PyObject *function, PyObject *args, PyObject *keywords) {
    uint64_t began = fht_cupti_begin_backward();
    PyObject *result = PyObject_Call(function, args, keywords);
    fht_cupti_end_backward(began);
    return result;
}

static PyObject *in_backward(PyObject *module, PyObject *function) {
    static PyMethodDef method = {"run_backward", (PyCFunction)(void (*)(void))call_in_backward,
                                 METH_VARARGS | METH_KEYWORDS};
    return PyCFunction_New(&method, function);
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "fhelium_trace.recording._native.cupti",
    .m_size = -1,
    .m_methods =
        (PyMethodDef[]){
            {"load", load, METH_O},
            {"other_client", other_client, METH_NOARGS},
            {"start", start, METH_O},
            {"stop", stop, METH_O},
            {"poll", poll_now, METH_NOARGS},
            {"is_running", is_running, METH_NOARGS},
            {"in_backward", in_backward, METH_O},
            {0},
        },
};

PyObject *cupti_module(void) {
    return PyModule_Create(&definition);
}
