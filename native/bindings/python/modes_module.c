/* The module `_native.modes`. _native.pyi documents it. */
#include "bindings/python/parts.h"

#include "bindings/python/current_call.h"
#include "core/call_log.h"
#include "core/cuda_start.h"
#include "core/mode_switch.h"
#include "core/notices.h"
#include "cupti/library.h"
#include "listener/call_notes.h"
#include "listener/copy_contents.h"
#include "listener/driver_hooks.h"
#include "listener/listener.h"
#include "listener/planners.h"

static Mode mode_named(const char *name) {
    return strcmp(name, "exact") ? MODE_AUTO : MODE_EXACT;
}

static PyObject *problem_of(const char *(*load)(const char *), PyObject *path) {
    PyObject *encoded;
    if (!PyUnicode_FSConverter(path, &encoded))
        return NULL;
    const char *problem = WITHOUT_GIL(load(PyBytes_AS_STRING(encoded)));
    Py_DECREF(encoded);
    return problem ? PyUnicode_DecodeFSDefault(problem) : Py_NewRef(Py_None);
}

static PyObject *install(PyObject *module, PyObject *path) {
    return problem_of(fht_listener_install, path);
}

static PyObject *redirect(PyObject *module, PyObject *address) {
    void **slot = PyLong_AsVoidPtr(address);
    void *stub = slot ? fht_driver_stub_of(*slot) : NULL;
    if (stub)
        __atomic_store_n(slot, stub, __ATOMIC_RELEASE);
    return slot ? Py_NewRef(Py_None) : NULL;
}

static PyObject *hook_planners(PyObject *module, PyObject *args) {
    const char *binaries;
    if (!PyArg_ParseTuple(args, "s", &binaries))
        return NULL;
    WITHOUT_GIL(fht_planners_hook(binaries));
    Py_RETURN_NONE;
}

static PyObject *load_cupti(PyObject *module, PyObject *path) {
    return problem_of(fht_cupti_load, path);
}

static PyObject *other_client(PyObject *module, PyObject *unused) {
    bool has_clock, is_taken = WITHOUT_GIL(fht_cupti_has_other_client(&has_clock));
    return Py_BuildValue("NN", PyBool_FromLong(is_taken), PyBool_FromLong(has_clock));
}

static PyObject *await_cuda(PyObject *module, PyObject *args) {
    const char *mode, *candidates;
    if (!PyArg_ParseTuple(args, "sy", &mode, &candidates))
        return NULL;
    fht_cuda_start_await(mode_named(mode), candidates);
    Py_RETURN_NONE;
}

static PyObject *cancel_awaiting(PyObject *module, PyObject *unused) {
    fht_cuda_start_cancel();
    Py_RETURN_NONE;
}

static PyObject *pause_inspections(PyObject *module, PyObject *pauses) {
    fht_inspection_pauses += pauses == Py_True ? 1 : -1;
    Py_RETURN_NONE;
}

static PyObject *remind(PyObject *module, PyObject *args) {
    long long ns;
    if (!PyArg_ParseTuple(args, "L", &ns))
        return NULL;
    fht_notices_remind(ns);
    Py_RETURN_NONE;
}

static PyObject *start(PyObject *module, PyObject *args) {
    const char *mode;
    int for_regions;
    if (!PyArg_ParseTuple(args, "sp", &mode, &for_regions))
        return NULL;
    return PyLong_FromLong(
        WITHOUT_GIL(fht_mode_start(mode_named(mode), for_regions, current_cursor())));
}

static PyObject *stop(PyObject *module, PyObject *at_once) {
    WITHOUT_GIL(fht_mode_stop(at_once == Py_True, current_cursor()));
    Py_RETURN_NONE;
}

static PyObject *poll_now(PyObject *module, PyObject *unused) {
    Totals totals;
    int64_t attributed_ns = WITHOUT_GIL(fht_mode_poll(&totals));
    return Py_BuildValue("L(ddd)", (long long)attributed_ns, totals.kernel_ns, totals.other_ns,
                         totals.dropped);
}

static PyObject *status(PyObject *module, PyObject *unused) {
    ModeStatus now = fht_mode_status();
    return Py_BuildValue("sNNNNNz", now.mode == MODE_EXACT ? "exact" : "auto",
                         PyBool_FromLong(now.is_running), PyBool_FromLong(now.for_regions),
                         PyBool_FromLong(now.awaits_cuda), PyBool_FromLong(now.is_late),
                         PyBool_FromLong(now.awaits_work), now.problem);
}

static PyObject *has_subscribed(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(fht_cupti_has_subscribed);
}

static PyObject *load_hash(PyObject *module, PyObject *args) {
    const char *library;
    if (!PyArg_ParseTuple(args, "y", &library))
        return NULL;
    return PyBool_FromLong(WITHOUT_GIL(fht_contents_load(library)));
}

static PyObject *get_epoch(PyObject *module, PyObject *unused) {
    return PyLong_FromUnsignedLongLong(fht_notes_epoch());
}

static PyObject *get_waits(PyObject *module, PyObject *unused) {
    PyObject *list = PyList_New(0);
    for (uint32_t source = 0; list && source <= SOURCE_REST; source++) {
        const char *json;
        unsigned long long count = fht_source_waits(source, &json);
        PyObject *entry = count ? Py_BuildValue("zK", json, count) : NULL;
        if (count && (!entry || PyList_Append(list, entry) < 0))
            Py_CLEAR(list);
        Py_XDECREF(entry);
    }
    return list;
}

/* In C, so that neither a traceback nor torch.compile meets a frame of ours. */
static PyObject *call_in_backward(PyObject *function, PyObject *args, PyObject *keywords) {
    uint64_t began = fht_begin_backward();
    PyObject *result = PyObject_Call(function, args, keywords);
    fht_end_backward(began);
    return result;
}

static PyObject *in_backward(PyObject *module, PyObject *function) {
    static PyMethodDef method = {"run_backward", (PyCFunction)(void (*)(void))call_in_backward,
                                 METH_VARARGS | METH_KEYWORDS};
    return PyCFunction_New(&method, function);
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "fhelium_trace.recording._native.modes",
    .m_size = -1,
    .m_methods =
        (PyMethodDef[]){
            {"install", install, METH_O},
            {"redirect", redirect, METH_O},
            {"hook_planners", hook_planners, METH_VARARGS},
            {"load_cupti", load_cupti, METH_O},
            {"other_client", other_client, METH_NOARGS},
            {"await_cuda", await_cuda, METH_VARARGS},
            {"cancel_awaiting", cancel_awaiting, METH_NOARGS},
            {"pause_inspections", pause_inspections, METH_O},
            {"remind", remind, METH_VARARGS},
            {"start", start, METH_VARARGS},
            {"stop", stop, METH_O},
            {"poll", poll_now, METH_NOARGS},
            {"status", status, METH_NOARGS},
            {"has_subscribed", has_subscribed, METH_NOARGS},
            {"load_hash", load_hash, METH_VARARGS},
            {"epoch", get_epoch, METH_NOARGS},
            {"waits", get_waits, METH_NOARGS},
            {"in_backward", in_backward, METH_O},
            {0},
        },
};

PyObject *modes_module(void) {
    return PyModule_Create(&definition);
}
