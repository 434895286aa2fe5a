/* Which call is innermost, for each thread, task and greenlet. A context variable holds it.
 *
 * A task must inherit the call that was current when it was made, so in a task the variable is set
 * at each entry and exit. That is a third of a region's cost. A thread's own context is not copied
 * and then run alongside itself, so there the variable is set once, to a cursor that is changed in
 * place. A task started from there finds the cursor, standing at the call around its event loop. */
#include "bindings/python/objects.h"

typedef struct {
    PyObject_HEAD void *context; /* the only one that may move it; compared, never followed */
    uint64_t thread; /* of that context, whose address is reused once the thread has ended */
    Call *call;      /* owned */
} Cursor;

/* The cursor that the variable last gave to its own context. Python remembers the value too, but
 * hands it out with a reference, and to drop one at once stalls the processor from 3.12 on. */
static struct {
    Cursor *cursor;    /* weak: the program can set the variable too, as it copies contexts */
    uint64_t switches; /* of context, on that thread */
} recent;

static bool is_own(const Cursor *cursor, const PyThreadState *thread) {
    return cursor->context == thread->context && cursor->thread == thread->id;
}

static void cursor_dealloc(Cursor *cursor) {
    if (recent.cursor == cursor)
        recent.cursor = NULL;
    Py_XDECREF(cursor->call);
    PyObject_Free(cursor);
}

static PyTypeObject CursorType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "fhelium_trace.recording._native.Cursor",
    .tp_basicsize = sizeof(Cursor),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)cursor_dealloc,
};

static PyObject *variable; /* a Cursor, a Call or None */

int current_init(void) {
    variable = PyContextVar_New("fhelium_trace.call", NULL);
    return variable ? PyType_Ready(&CursorType) : -1;
}

APART static PyObject *look_up(const PyThreadState *thread) {
    PyObject *value = NULL;
    if (PyContextVar_Get(variable, NULL, &value) < 0)
        PyErr_Clear();
    Py_XDECREF(value);
    bool is_cursor = value && Py_IS_TYPE(value, &CursorType);
    recent.cursor = is_cursor && is_own((Cursor *)value, thread) ? (Cursor *)value : NULL;
    recent.switches = thread->context_ver;
    return value;
}

/* Borrowed from the context; NULL if it was never set. */
static PyObject *get(const PyThreadState *thread) {
    if (likely(recent.cursor && recent.switches == thread->context_ver &&
               is_own(recent.cursor, thread)))
        return (PyObject *)recent.cursor;
    return look_up(thread);
}

APART static void set(PyObject *value) {
    /* Before Python 3.12, a finalizer that sets a variable inside this call corrupts the context.
     */
    int collecting = PyGC_Disable();
    PyObject *token = PyContextVar_Set(variable, value);
    recent.cursor = NULL;
    if (collecting)
        PyGC_Enable();
    if (token)
        Py_DECREF(token);
    else
        PyErr_Clear();
}

Call *current_call(const PyThreadState *thread) {
    PyObject *value = get(thread);
    if (unlikely(!value || value == Py_None))
        return NULL;
    return skip_abandoned(likely(Py_IS_TYPE(value, &CursorType)) ? ((Cursor *)value)->call
                                                                 : (Call *)value);
}

/* A task's context has been entered, and cannot be entered again. A thread's own has not. */
RARE static void adopt_if_threads_own(const PyThreadState *thread, Call *call) {
    PyObject *context = thread->context;
    Cursor *cursor = NULL;
    if (context && PyContext_Enter(context) == 0 && PyContext_Exit(context) == 0)
        cursor = PyObject_New(Cursor, &CursorType);
    if (!cursor) {
        PyErr_Clear();
        return;
    }
    cursor->context = context;
    cursor->thread = thread->id;
    cursor->call = (Call *)Py_XNewRef(call);
    set((PyObject *)cursor);
    Py_DECREF(cursor);
}

void set_current(const PyThreadState *thread, Call *call) {
    PyObject *value = get(thread);
    Cursor *cursor = value && Py_IS_TYPE(value, &CursorType) ? (Cursor *)value : NULL;
    if (likely(cursor && is_own(cursor, thread))) {
        Py_XSETREF(cursor->call, (Call *)Py_XNewRef(call));
        return;
    }
    set(call ? (PyObject *)call : Py_None);
    if (!value)
        adopt_if_threads_own(thread, call);
}
