/* Site and Region: what the user's code holds. */
#include "bindings/python/objects.h"

#include <structmember.h>

static Freelist freelist;

PyObject *region_new(Site *site, PyObject *key, double flops, double bytes) {
    PyObject *ident =
        likely(key == Py_None) ? Py_NewRef(site->ident) : PyTuple_Pack(2, site->ident, key);
    Region *region = ident ? freelist_new(&freelist, &RegionType) : NULL;
    if (!region) {
        Py_XDECREF(ident);
        return NULL;
    }
    region->site = (Site *)Py_NewRef(site);
    region->key = Py_NewRef(key);
    region->ident = ident;
    region->flops = flops;
    region->bytes = bytes;
    region->open = region->inner = NULL;
    region->skipped = 0;
    return (PyObject *)region;
}

static PyObject *site_region(Site *site, PyObject *unused) {
    return region_new(site, Py_None, -1, -1);
}

static PyObject *site_region_with(Site *site, PyObject *args) {
    PyObject *key;
    double flops, bytes;
    if (!PyArg_ParseTuple(args, "Odd", &key, &flops, &bytes))
        return NULL;
    return region_new(site, key, flops, bytes);
}

static PyObject *site_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *spec, *ident, *stream;
    int device, sync, root, declared;
    long long every, warmup, interval_ns;
    if (!PyArg_ParseTuple(args, "O", &spec) || !PyTuple_Check(spec))
        return PyErr_Format(PyExc_TypeError, "Site takes one Spec");
    PyObject *name, *module, *stream_owner;
    if (!PyArg_ParseTuple(spec, "UUUiOOpLLpLp", &name, &module, &ident, &device, &stream,
                          &stream_owner, &sync, &every, &warmup, &root, &interval_ns, &declared))
        return NULL;
    CUstream handle = stream == Py_None ? NULL : PyLong_AsVoidPtr(stream);
    Site *site = PyErr_Occurred() ? NULL : PyObject_New(Site, type);
    if (!site)
        return NULL;
    site->spec = Py_NewRef(spec);
    site->ident = ident;
    site->device = device;
    site->has_stream = stream != Py_None;
    site->stream = handle;
    site->sync = sync;
    site->every = every < 0 ? 1 : every;
    site->warmup = warmup;
    site->root = root;
    site->interval_ns = interval_ns;
    site->declared = declared;
    site->latest.siblings = NULL;
    return (PyObject *)site;
}

static void site_dealloc(Site *site) {
    Py_DECREF(site->spec);
    PyObject_Free(site);
}

PyTypeObject SiteType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "fhelium_trace.recording._native.Site",
    .tp_basicsize = sizeof(Site),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = site_new,
    .tp_dealloc = (destructor)site_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"region", (PyCFunction)site_region, METH_NOARGS},
            {"region_with", (PyCFunction)site_region_with, METH_VARARGS},
            {0},
        },
    .tp_members = (PyMemberDef[]){{"spec", T_OBJECT, offsetof(Site, spec), READONLY}, {0}},
};

static PyObject *enter(Region *region, int device) {
    if (!recorder.on)
        region->skipped++;
    else if (call_enter(region, device) < 0)
        return NULL;
    return Py_NewRef(region);
}

PyObject *region_enter(Region *region, PyObject *const *args, Py_ssize_t count) {
    return enter(region, region->site->device);
}

PyObject *region_exit(Region *region, PyObject *const *args, Py_ssize_t count) {
    /* Closing a generator is how its consumer says "enough", not an error. */
    call_exit(region, count > 0 && args[0] != Py_None && args[0] != PyExc_GeneratorExit);
    Py_RETURN_NONE;
}

static PyObject *as_awaitable(PyObject *value) {
    PyObject *awaitable = value ? PyObject_CallMethod(recorder.hooks, "ready", "O", value) : NULL;
    Py_XDECREF(value);
    return awaitable;
}

/* Others use the stream while a task is suspended, so `async with` is host-only unless asked. */
static PyObject *region_aenter(Region *region, PyObject *unused) {
    const Site *site = region->site;
    return as_awaitable(enter(region, site->declared || site->sync ? site->device : DEVICE_HOST));
}

static PyObject *region_aexit(Region *region, PyObject *const *args, Py_ssize_t count) {
    return as_awaitable(region_exit(region, args, count));
}

static PyObject *region_suspend(Region *region, PyObject *unused) {
    call_suspend(region);
    Py_RETURN_NONE;
}

static PyObject *region_resume(Region *region, PyObject *as_current) {
    call_resume(region, as_current == Py_True);
    Py_RETURN_NONE;
}

static PyObject *region_cancel(Region *region, PyObject *unused) {
    call_cancel(region);
    Py_RETURN_NONE;
}

static PyObject *region_record(Region *region, PyObject *args) {
    long long host_ns, device_ns;
    if (!PyArg_ParseTuple(args, "LL", &host_ns, &device_ns))
        return NULL;
    if (host_ns < 0)
        return PyErr_Format(PyExc_ValueError, "a duration cannot be negative");
    if (recorder.on && call_record(region, host_ns, device_ns) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *region_recipe(Region *region, PyObject *unused) {
    return Py_BuildValue("OOdd", region->site, region->key, region->flops, region->bytes);
}

static void region_dealloc(Region *region) {
    call_abandon_all(region);
    Py_XDECREF(region->inner);
    Py_DECREF(region->ident);
    Py_DECREF(region->key);
    Py_DECREF(region->site);
    freelist_free(&freelist, region);
}

PyTypeObject RegionType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "fhelium_trace.recording._native.Region",
    .tp_basicsize = sizeof(Region),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)region_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"__aenter__", (PyCFunction)region_aenter, METH_NOARGS},
            {"__aexit__", (PyCFunction)(void (*)(void))region_aexit, METH_FASTCALL},
            {"_suspend", (PyCFunction)region_suspend, METH_NOARGS},
            {"_resume", (PyCFunction)region_resume, METH_O},
            {"_cancel", (PyCFunction)region_cancel, METH_NOARGS},
            {"_record", (PyCFunction)region_record, METH_VARARGS},
            {"_recipe", (PyCFunction)region_recipe, METH_NOARGS},
            {0},
        },
};
