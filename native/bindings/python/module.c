/* The module's functions, and what happens at a fork. */
#include "bindings/python/objects.h"

#include <pthread.h>

#include "base/clock.h"
#include "core/exact_mode.h"
#include "cupti/control.h"
#include "cuda/readback_thread.h"

/* How long a snapshot lets the resolver's thread finish its turn. */
#define HELP_PATIENCE_NS (2 * MILLISECOND)

Recorder recorder;

static PyObject *connect_hooks(PyObject *module, PyObject *hooks) {
    Py_XSETREF(recorder.hooks, Py_NewRef(hooks));
    Py_RETURN_NONE;
}

static PyObject *configure(PyObject *module, PyObject *args) {
    int on, sampled, nvtx;
    Thresholds limits;
    if (!PyArg_ParseTuple(args, "pppddd", &on, &sampled, &nvtx, &limits.ratio, &limits.gap_ns,
                          &budget_share))
        return NULL;
    recorder.on = on && recorder.hooks;
    recorder.nvtx = nvtx;
    sampler_enabled = sampled;
    device_stats_set_thresholds(limits);
    Py_RETURN_NONE;
}

static PyObject *load_driver(PyObject *module, PyObject *args) {
    const char *library;
    if (!PyArg_ParseTuple(args, "s", &library))
        return NULL;
    return PyBool_FromLong(!cuda_forbidden && driver_load(library));
}

static PyObject *tell_time(PyObject *module, PyObject *unused) {
    return PyLong_FromLongLong(now_ns());
}

static PyObject *is_on(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(recorder.on);
}

static PyObject *in_own_work(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(hooks_in_own_work());
}

static PyObject *set_own_work(PyObject *module, PyObject *is_own) {
    hooks_set_own_work(is_own == Py_True);
    Py_RETURN_NONE;
}

static PyObject *may_use_cuda(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(!cuda_forbidden);
}

static PyObject *use(PyObject *module, PyObject *store) {
    if (store != Py_None && !Py_IS_TYPE(store, &StoreType))
        return PyErr_Format(PyExc_TypeError, "expected a Store or None");
    StoreObject *former = recorder.store;
    uint64_t generation = device_stats_next_generation();
    recorder.store = store == Py_None ? NULL : (StoreObject *)Py_NewRef(store);
    if (recorder.store)
        recorder.store->generation = generation;
    hooks_forget_devices();
    exact_follow_store();
    Py_XDECREF(former);
    Py_RETURN_NONE;
}

static PyObject *forget_devices(PyObject *module, PyObject *unused) {
    hooks_forget_devices();
    Py_RETURN_NONE;
}

static PyObject *read_back(PyObject *module, PyObject *unused) {
    uint64_t appended, stored;
    PyThreadState *state = PyEval_SaveThread();
    readback_thread_help(HELP_PATIENCE_NS);
    PyEval_RestoreThread(state);
    readback_thread_progress(&appended, &stored);
    if (recorder.hooks && hooks_tell_news(NULL) < 0)
        return NULL;
    return Py_BuildValue("KK", (unsigned long long)appended, (unsigned long long)stored);
}

static PyObject *stop(PyObject *module, PyObject *unused) {
    readback_thread_stop();
    Py_RETURN_NONE;
}

static PyObject *simulate(PyObject *module, PyObject *address) {
    void *clock = PyLong_AsVoidPtr(address);
    if (PyErr_Occurred())
        return NULL;
    readback_thread_reset();
    exact_on = false;
    control_stop();
    budget_reset();
    devices_forget();
    driver_forget();
    hooks_forget();
    *(void **)&virtual_clock = clock;
    Py_RETURN_NONE;
}

static PyObject *poll_once(PyObject *module, PyObject *unused) {
    return PyLong_FromLongLong(readback_thread_poll());
}

/* The locks are taken so that the child finds what they guard in one piece. */
static void before_fork(void) {
    device_stats_lock();
    store_before_fork();
}

static void after_fork_in_parent(void) {
    store_after_fork();
    device_stats_unlock();
}

/* This runs before any Python code in the child, so none can write into the parent's file. The
 * reference to the parent's store is dropped without a Python call, which is not safe yet. */
static void after_fork_in_child(void) {
    after_fork_in_parent();
    readback_thread_after_fork();
    cuda_forbidden |= devices_forget();
    cuda_forbidden |= exact_after_fork_in_child();
    if (recorder.store)
        store_disown(&recorder.store->cells);
    recorder.store = NULL;
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "fhelium_trace.recording._native",
    .m_size = -1,
    .m_methods =
        (PyMethodDef[]){
            {"connect", connect_hooks, METH_O},
            {"configure", configure, METH_VARARGS},
            {"load_driver", load_driver, METH_VARARGS},
            {"may_use_cuda", may_use_cuda, METH_NOARGS},
            {"now_ns", tell_time, METH_NOARGS},
            {"is_on", is_on, METH_NOARGS},
            {"in_own_work", in_own_work, METH_NOARGS},
            {"set_own_work", set_own_work, METH_O},
            {"use", use, METH_O},
            {"forget_devices", forget_devices, METH_NOARGS},
            {"use_fastpath", use_fastpath, METH_O},
            {"read_back", read_back, METH_NOARGS},
            {"stop", stop, METH_NOARGS},
            {"simulate", simulate, METH_O},
            {"poll", poll_once, METH_NOARGS},
            {0},
        },
};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module || PyModule_AddStringConstant(module, "NAME", "native") < 0 ||
        PyType_Ready(&CallType) < 0 || PyModule_AddType(module, &StoreType) < 0 ||
        PyModule_AddType(module, &NodeType) < 0 || PyModule_AddType(module, &SiteType) < 0 ||
        PyModule_AddType(module, &RegionType) < 0 ||
        PyModule_AddType(module, &RegionCacheType) < 0 || add_with_methods() < 0 ||
        current_init() < 0 || PyModule_AddObject(module, "exact", exact_module()) < 0) {
        Py_XDECREF(module);
        return NULL;
    }
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    return module;
}
