/* The two C peers: bare event records, and the least that a C timer can do. */
#include <Python.h>
#include <dlfcn.h>

enum { RING = 256 };

static int (*create)(void **, unsigned);
static int (*record)(void *, void *);
static int (*elapsed)(float *, void *, void *);
static int (*is_capturing)(void *, int *);
static void *starts[RING], *ends[RING];
static unsigned long long calls;
static double total_ms;

static PyObject *bare_records(PyObject *module, PyObject *count) {
    for (long i = PyLong_AsLong(count); i > 0; i--) {
        record(starts[i % RING], NULL);
        record(ends[i % RING], NULL);
    }
    Py_RETURN_NONE;
}

static PyObject *timer_enter(PyObject *self, PyObject *unused) {
    int capturing;
    float ms;
    if (calls >= RING && elapsed(&ms, starts[calls % RING], ends[calls % RING]) == 0)
        total_ms += ms;
    if (is_capturing(NULL, &capturing) == 0 && !capturing)
        record(starts[calls % RING], NULL);
    Py_RETURN_NONE;
}

static PyObject *timer_exit(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    int capturing;
    if (is_capturing(NULL, &capturing) == 0 && !capturing)
        record(ends[calls++ % RING], NULL);
    Py_RETURN_NONE;
}

static PyTypeObject Timer = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "peers.Timer",
    .tp_basicsize = sizeof(PyObject),
    .tp_new = PyType_GenericNew,
    .tp_methods = (PyMethodDef[]){{"__enter__", timer_enter, METH_NOARGS},
                                  {"__exit__", (PyCFunction)timer_exit, METH_FASTCALL},
                                  {0}},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "peers",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){{"bare_records", bare_records, METH_O}, {0}},
};

/* A CUDA context must be current. */
PyMODINIT_FUNC PyInit_peers(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    create = dlsym(driver, "cuEventCreate");
    record = dlsym(driver, "cuEventRecord");
    if (!(elapsed = dlsym(driver, "cuEventElapsedTime_v2")))
        elapsed = dlsym(driver, "cuEventElapsedTime");
    is_capturing = dlsym(driver, "cuStreamIsCapturing");
    for (int i = 0; i < RING; i++)
        if (create(&starts[i], 0) || create(&ends[i], 0))
            return PyErr_Format(PyExc_RuntimeError, "cuEventCreate failed");
    PyObject *module = PyModule_Create(&definition);
    return module && PyModule_AddType(module, &Timer) == 0 ? module : NULL;
}
