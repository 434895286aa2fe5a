/* A task must inherit the call that was innermost when the task was made. So in a task, each move
 * goes to a new cursor, and the variable is set to that. Setting it more than doubles the cost of a
 * region. A thread's own context is never copied and then run alongside itself, so there the
 * variable is set once, and the cursor moves in place. A task that is started from there finds that
 * cursor, which stands at the call around the event loop. */
#include "bindings/python/current_call.h"

struct CursorObject {
    PyObject_HEAD Cursor cursor;
    /* The id of the thread whose own context may move it in place, or 0. The context's address
     * would not do alone: it is reused once the thread has ended. */
    uint64_t owner;
};

static PyObject *variable;

static void cursor_dealloc(CursorObject *object) {
    fht_cursor_assign(&object->cursor, NULL);
    PyObject_Free(object);
}

static PyTypeObject CursorType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "fhelium_trace.recording._native.Cursor",
    .tp_basicsize = sizeof(CursorObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)cursor_dealloc,
};

int current_call_init(void) {
    variable = PyContextVar_New("fhelium_trace.call", NULL);
    return variable ? PyType_Ready(&CursorType) : -1;
}

static bool moves_in_place(const CursorObject *object, PyThreadState *thread) {
    return object && object->cursor.task == compat_running_context(thread) &&
           object->owner == PyThreadState_GetID(thread);
}

static void point_at(Position *position, CursorObject *object) {
    position->object = object;
    position->cursor = &object->cursor;
}

void position_acquire(Position *position) {
    PyThreadState *thread = PyThreadState_Get();
    const void *task = compat_running_context(thread);
    PyObject *value = NULL;
    if (PyContextVar_Get(variable, NULL, &value) < 0)
        PyErr_Clear();
    CursorObject *found = value && Py_IS_TYPE(value, &CursorType) ? (CursorObject *)value : NULL;
    if (moves_in_place(found, thread)) {
        point_at(position, found);
        return;
    }
    *position = (Position){.cursor = &position->copy, .copy.task = task, .was_unset = !value};
    if (found)
        fht_cursor_assign(&position->copy, &found->cursor);
    Py_XDECREF(value);
}

void position_publish(Position *position) {
    if (position->object)
        return;
    CursorObject *object = PyObject_New(CursorObject, &CursorType);
    if (!object) {
        PyErr_Clear();
        return;
    }
    object->cursor = position->copy;
    object->owner = 0;
    point_at(position, object);
    compat_set_variable(variable, (PyObject *)object);
    PyThreadState *thread = PyThreadState_Get();
    PyObject *context = compat_running_context(thread); /* setting a variable may have made it */
    object->cursor.task = context;
    if (position->was_unset && compat_is_threads_own(context))
        object->owner = PyThreadState_GetID(thread);
}

void position_release(Position *position) {
    if (position->object)
        Py_DECREF(position->object);
    else if (position->copy.call)
        fht_cursor_assign(&position->copy, NULL);
}

const Cursor *current_cursor(void) {
    static const Cursor outside;
    CursorObject *object = (CursorObject *)compat_context_value(&CursorType);
    return object ? &object->cursor : &outside;
}

const void *peek_cursor(KnownThread thread) {
    const CursorObject *object = compat_peek_variable(thread, variable);
    return object ? &object->cursor : NULL;
}
