/* Store and Node: where the figures go. */
#include "bindings/python/objects.h"

#include <structmember.h>

static PyObject *store_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    const char *header;
    Py_ssize_t size;
    long long origin_ns, epoch_ns;
    if (!PyArg_ParseTuple(args, "y#LL", &header, &size, &origin_ns, &epoch_ns))
        return NULL;
    StoreObject *store = (StoreObject *)type->tp_alloc(type, 0);
    if (!store || !(store->children = PyDict_New())) {
        Py_XDECREF(store);
        return NULL;
    }
    store->process.store = &store->cells;
    store->origin_ns = origin_ns;
    store->to_epoch_ns = epoch_ns - origin_ns;
    memcpy(store_new_cell(&store->cells, 0, 0, 0, 0), header, Py_MIN(size, CELL_BYTES));
    return (PyObject *)store;
}

static PyObject *store_add_text(StoreObject *store, PyObject *args) {
    unsigned owner;
    const char *text;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "Iy#", &owner, &text, &size))
        return NULL;
    for (Py_ssize_t done = 0; done < size; done += PAYLOAD_BYTES) {
        Cell *cell = store_new_cell(&store->cells, KIND_TEXT, owner, 0, done / PAYLOAD_BYTES);
        memcpy(cell->text, text + done, Py_MIN(size - done, PAYLOAD_BYTES));
    }
    Py_RETURN_NONE;
}

static PyObject *store_attach_to(StoreObject *store, PyObject *path) {
    PyObject *encoded = NULL;
    if (path != Py_None && !PyUnicode_FSConverter(path, &encoded))
        return NULL;
    device_stats_lock();
    int error = store_attach(&store->cells, encoded ? PyBytes_AS_STRING(encoded) : NULL);
    device_stats_unlock();
    Py_XDECREF(encoded);
    if (!error)
        Py_RETURN_NONE;
    errno = error;
    return PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path);
}

static PyObject *store_error(StoreObject *store, PyObject *unused) {
    device_stats_lock();
    int error = store->cells.error;
    device_stats_unlock();
    return PyLong_FromLong(error);
}

static void store_dealloc(StoreObject *store) {
    Py_XDECREF(store->children);
    stats_free(&store->process);
    store_free(&store->cells);
    Py_TYPE(store)->tp_free(store);
}

PyTypeObject StoreType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "fhelium_trace.recording._native.Store",
    .tp_basicsize = sizeof(StoreObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = store_new,
    .tp_dealloc = (destructor)store_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"add_text", (PyCFunction)store_add_text, METH_VARARGS},
            {"attach", (PyCFunction)store_attach_to, METH_O},
            {"read", (PyCFunction)store_read, METH_NOARGS},
            {"error", (PyCFunction)store_error, METH_NOARGS},
            {0},
        },
    .tp_members =
        (PyMemberDef[]){{"children", T_OBJECT, offsetof(StoreObject, children), READONLY}, {0}},
};

static PyObject *node_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *store, *children, *place;
    unsigned number;
    if (!PyArg_ParseTuple(args, "O!IO!O", &StoreType, &store, &number, &PyDict_Type, &children,
                          &place))
        return NULL;
    Node *node = (Node *)type->tp_alloc(type, 0);
    if (!node)
        return NULL;
    node->store = (StoreObject *)Py_NewRef(store);
    node->children = Py_NewRef(children);
    node->place = Py_NewRef(place);
    node->stats.store = &node->store->cells;
    node->stats.latest = node->store->latest;
    node->stats.owner = number;
    node->store->regions = Py_MAX(node->store->regions, number);
    return (PyObject *)node;
}

/* The tree keeps every node of the current store, so the resolver is done with this one. */
static void node_dealloc(Node *node) {
    stats_free(&node->stats);
    Py_DECREF(node->place);
    Py_DECREF(node->children);
    Py_DECREF(node->store);
    Py_TYPE(node)->tp_free(node);
}

PyTypeObject NodeType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "fhelium_trace.recording._native.Node",
    .tp_basicsize = sizeof(Node),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = node_new,
    .tp_dealloc = (destructor)node_dealloc,
};
