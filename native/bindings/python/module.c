/* The module `fhelium_trace.recording._native`. _native.pyi documents it. */
#include "bindings/python/current_call.h"

#include <pthread.h>

#include "base/files.h"
#include "bindings/blas/hooks.h"
#include "bindings/nvtx/injection.h"
#include "bindings/python/callbacks.h"
#include "bindings/python/nvtx_ranges.h"
#include "bindings/python/parts.h"
#include "bindings/python/region_types.h"
#include "core/notices.h"
#include "core/process.h"
#include "core/recorder.h"
#include "core/settings.h"

static PyObject *connect_callbacks(PyObject *module, PyObject *object) {
    modules = modules ?: Py_NewRef(PyImport_GetModuleDict());
    Py_XSETREF(callbacks, Py_NewRef(object));
    if (nvtx_ranges_connect() < 0)
        return NULL;
    static const Interpreter python = {
        current_cursor,   in_own_work,        nvtx_range_can_run,      nvtx_range_enter,
        nvtx_range_leave, nvtx_range_held_by, nvtx_range_release_later};
    fht_process_hand_over(&python);
    Py_RETURN_NONE;
}

static PyObject *aim_store_file(PyObject *module, PyObject *args) {
    StoreAim aim = {0};
    const char *mode;
    int is_private, is_worker;
    if (!PyArg_ParseTuple(args, "yypyKsp", &aim.folder, &aim.copies, &is_private, &aim.tail,
                          &aim.id, &mode, &is_worker))
        return NULL;
    aim.is_private = is_private;
    return PyLong_FromLong(WITHOUT_GIL(fht_process_aim(aim, mode, is_worker)));
}

static PyObject *flush_store_file(PyObject *module, PyObject *has_ended) {
    return PyLong_FromLong(WITHOUT_GIL(fht_copier_flush(has_ended == Py_True)));
}

static PyObject *remove_store_file(PyObject *module, PyObject *unused) {
    WITHOUT_GIL(fht_store_file_close(true));
    Py_RETURN_NONE;
}

static PyObject *hold_file(PyObject *module, PyObject *path) {
    const char *name = PyBytes_AsString(path);
    return name ? PyLong_FromLong(fht_file_hold(name, true, &(Hold){0})) : NULL;
}

static PyObject *switch_to(PyObject *site, bool (*use)(const Site *)) {
    if (site != Py_None && !Py_IS_TYPE(site, &SiteType))
        return PyErr_Format(PyExc_TypeError, "expected a Site or None");
    const Site *model = site == Py_None ? NULL : &((SiteObject *)site)->site;
    return PyBool_FromLong(WITHOUT_GIL(use(model)));
}

static PyObject *hook_blas(PyObject *module, PyObject *site) {
    return switch_to(site, fht_blas_switch);
}

static PyObject *hear_nvtx(PyObject *module, PyObject *site) {
    return switch_to(site, fht_nvtx_switch);
}

static PyObject *nvtx_outcome(PyObject *module, PyObject *unused) {
    return Py_BuildValue("z", (const char *)fht_nvtx_outcome);
}

static PyObject *has_blas_hooks(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(fht_has_blas_hooks);
}

static PyObject *configure(PyObject *module, PyObject *args) {
    int on, nvtx;
    double ratio, gap_ms, budget;
    if (!PyArg_ParseTuple(args, "ppddd", &on, &nvtx, &ratio, &gap_ms, &budget))
        return NULL;
    has_nvtx = nvtx;
    fht_configure((Settings){on, ratio, gap_ms, budget});
    Py_RETURN_NONE;
}

/* Whoever has the loader's lock may want the GIL. */
static PyObject *load_driver(PyObject *module, PyObject *args) {
    const char *library;
    if (!PyArg_ParseTuple(args, "s", &library))
        return NULL;
    return PyBool_FromLong(WITHOUT_GIL(fht_load_driver(library)));
}

static PyObject *get_time(PyObject *module, PyObject *unused) {
    return PyLong_FromLongLong(fht_now_ns());
}

static PyObject *is_on(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(fht_is_on);
}

static PyObject *get_own_work(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(in_own_work());
}

static PyObject *mark_own_work(PyObject *module, PyObject *is_own) {
    set_own_work(is_own == Py_True);
    Py_RETURN_NONE;
}

static PyObject *may_use_cuda(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(fht_may_use_cuda());
}

static PyObject *has_recording(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(fht_recorder_is_open());
}

static PyObject *forget_devices(PyObject *module, PyObject *unused) {
    fht_notices_forget_devices();
    Py_RETURN_NONE;
}

static PyObject *read_back(PyObject *module, PyObject *unused) {
    uint64_t queued, stored;
    monitoring_end_closed_generators();
    WITHOUT_GIL(fht_read_back(&queued, &stored));
    if (callbacks && callbacks_deliver_notices(NULL) < 0)
        return NULL;
    return Py_BuildValue("KK", (unsigned long long)queued, (unsigned long long)stored);
}

static PyObject *stop(PyObject *module, PyObject *unused) {
    fht_readback_stop();
    Py_RETURN_NONE;
}

static PyObject *simulate(PyObject *module, PyObject *args) {
    unsigned long long clock, cpu_clock = 0;
    if (!PyArg_ParseTuple(args, "K|K", &clock, &cpu_clock))
        return NULL;
    fht_simulate((int64_t (*)(void))clock, (int64_t (*)(void))cpu_clock);
    library_streams_forget();
    Py_RETURN_NONE;
}

static PyObject *poll_once(PyObject *module, PyObject *paused_ns) {
    return PyLong_FromLongLong(fht_readback_poll(PyLong_AsLongLong(paused_ns)));
}

/* The core has dropped the parent's recording. This runs before any Python code in the child. */
static void after_fork_in_child(void) {
    has_store = false;
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "fhelium_trace.recording._native",
    .m_size = -1,
    .m_methods =
        (PyMethodDef[]){
            {"connect", connect_callbacks, METH_O},
            {"aim_store_file", aim_store_file, METH_VARARGS},
            {"flush_store_file", flush_store_file, METH_O},
            {"remove_store_file", remove_store_file, METH_NOARGS},
            {"hold_file", hold_file, METH_O},
            {"hook_blas", hook_blas, METH_O},
            {"has_blas_hooks", has_blas_hooks, METH_NOARGS},
            {"hear_nvtx", hear_nvtx, METH_O},
            {"nvtx_outcome", nvtx_outcome, METH_NOARGS},
            {"configure", configure, METH_VARARGS},
            {"load_driver", load_driver, METH_VARARGS},
            {"may_use_cuda", may_use_cuda, METH_NOARGS},
            {"now_ns", get_time, METH_NOARGS},
            {"is_on", is_on, METH_NOARGS},
            {"in_own_work", get_own_work, METH_NOARGS},
            {"set_own_work", mark_own_work, METH_O},
            {"use", use_store, METH_O},
            {"has_recording", has_recording, METH_NOARGS},
            {"forget_devices", forget_devices, METH_NOARGS},
            {"use_fastpath", use_fastpath, METH_O},
            {"use_proxy_fastpath", use_proxy_fastpath, METH_O},
            {"set_code_rules", set_code_rules, METH_VARARGS},
            {"follow_collector", (PyCFunction)(void (*)(void))follow_collector, METH_FASTCALL},
            {"add_compile_time", add_compile_time, METH_O},
            {"stop_sampling", stop_sampling, METH_NOARGS},
            {"flush_samples", flush_samples, METH_NOARGS},
            {"read_back", read_back, METH_NOARGS},
            {"stop", stop, METH_NOARGS},
            {"simulate", simulate, METH_VARARGS},
            {"poll", poll_once, METH_O},
            {0},
        },
};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module || compat_declare_thread_safe(module) < 0 ||
        PyModule_AddStringConstant(module, "NAME", "native") < 0 ||
        PyModule_AddType(module, &StoreType) < 0 || region_types_add(module) < 0 ||
        PyModule_AddType(module, &PausingType) < 0 ||
        PyModule_AddType(module, &RegionCacheType) < 0 || current_call_init() < 0 ||
        monitoring_add(module) < 0 || frame_hider_add(module) < 0 ||
        PyModule_AddObject(module, "modes", modes_module()) < 0) {
        Py_XDECREF(module);
        return NULL;
    }
    pthread_atfork(NULL, NULL, after_fork_in_child);
    return module;
}
