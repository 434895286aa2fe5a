/* Region's __enter__ and __exit__. A `with` statement binds both each time, and an ordinary bound
 * method is a garbage-collected object that costs several times what this one does. */
#include "bindings/python/objects.h"

typedef PyObject *(*Body)(Region *, PyObject *const *, Py_ssize_t);

typedef struct {
    PyObject_HEAD vectorcallfunc call;
    Body body;
    Region *region; /* owned; NULL while unbound */
} Method;

static PyTypeObject MethodType;
static Freelist freelist;

static PyObject *method_call(PyObject *self, PyObject *const *args, size_t flags, PyObject *names) {
    Method *method = (Method *)self;
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    if (likely(method->region))
        return method->body(method->region, args, count);
    if (count < 1 || !Py_IS_TYPE(args[0], &RegionType))
        return PyErr_Format(PyExc_TypeError, "the first argument must be a region");
    return method->body((Region *)args[0], args + 1, count - 1);
}

static PyObject *method_new(Body body, PyObject *region) {
    Method *method = freelist_new(&freelist, &MethodType);
    if (method) {
        method->call = method_call;
        method->body = body;
        method->region = (Region *)Py_XNewRef(region);
    }
    return (PyObject *)method;
}

static PyObject *method_bind(PyObject *self, PyObject *instance, PyObject *type) {
    Method *method = (Method *)self;
    if (unlikely(method->region || !instance || !Py_IS_TYPE(instance, &RegionType)))
        return Py_NewRef(self);
    return method_new(method->body, instance);
}

static void method_dealloc(Method *method) {
    Py_XDECREF(method->region);
    freelist_free(&freelist, method);
}

static PyTypeObject MethodType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "fhelium_trace.recording._native.Method",
    .tp_basicsize = sizeof(Method),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_dealloc = (destructor)method_dealloc,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Method, call),
    .tp_descr_get = method_bind,
};

static int add(const char *name, Body body) {
    PyObject *method = method_new(body, NULL);
    int status = method ? PyDict_SetItemString(RegionType.tp_dict, name, method) : -1;
    Py_XDECREF(method);
    PyType_Modified(&RegionType);
    return status;
}

int add_with_methods(void) {
    if (PyType_Ready(&MethodType) < 0 || add("__enter__", region_enter) < 0)
        return -1;
    return add("__exit__", region_exit);
}
