#include "bindings/python/compat.h"

#include "bindings/python/compat_frames.h"

int compat_declare_thread_safe(PyObject *module) {
#ifdef Py_GIL_DISABLED
    return PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#else
    return 0;
#endif
}

/* PyGILState_Check() always says yes once there has been a second interpreter. */
bool compat_holds_gil(void) {
    PyThreadState *own = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    return own && own == _PyThreadState_UncheckedGet() && own->interp == PyInterpreterState_Main();
}

typedef struct {
    PyTypeObject *type;
    PyObject *found;
} ValueSearch;

/* A context's variables are in an immutable tree, of objects whose types are named hamt... */
static int visit_variables(PyObject *object, void *argument) {
    ValueSearch *search = argument;
    PyTypeObject *type = Py_TYPE(object);
    if (type == search->type)
        return (search->found = object) != NULL;
    bool is_node = !(type->tp_flags & Py_TPFLAGS_HEAPTYPE) && !strncmp(type->tp_name, "hamt", 4);
    return is_node ? type->tp_traverse(object, visit_variables, search) : 0;
}

PyObject *compat_context_value(PyTypeObject *type) {
    PyThreadState *thread = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    ValueSearch search = {type};
    if (thread && thread->context)
        PyContext_Type.tp_traverse(thread->context, visit_variables, &search);
    return search.found;
}

/* A context that has been entered cannot be entered again. */
bool compat_is_threads_own(PyObject *context) {
    bool is_own = context && PyContext_Enter(context) == 0 && PyContext_Exit(context) == 0;
    if (!is_own)
        PyErr_Clear();
    return is_own;
}

/* Before 3.12 the collector can run inside PyContextVar_Set, and a finalizer that sets a variable
 * there corrupts the context. */
void compat_set_variable(PyObject *variable, PyObject *value) {
    bool was_collecting = PY_VERSION_HEX < 0x030C0000 && PyGC_Disable();
    PyObject *token = PyContextVar_Set(variable, value);
    if (was_collecting)
        PyGC_Enable();
    if (token)
        Py_DECREF(token);
    else
        PyErr_Clear();
}

/* A free list needs the GIL, and would hide an object's lifetime from the tools that follow it. */
#if defined(Py_GIL_DISABLED) || defined(Py_REF_DEBUG) || defined(Py_TRACE_REFS) ||                 \
    defined(__SANITIZE_ADDRESS__) || defined(NO_FREELIST)
#define USES_FREELIST false
#else
#define USES_FREELIST true
#endif

void *compat_allocate(Freelist *freelist, PyTypeObject *type) {
    if (!USES_FREELIST || !freelist->count)
        return PyObject_New(PyObject, type);
    PyObject *object = freelist->objects[--freelist->count];
    Py_SET_REFCNT(object, 1);
    return object;
}

void compat_free(Freelist *freelist, void *object) {
    if (USES_FREELIST && freelist->count < (int)Py_ARRAY_LENGTH(freelist->objects))
        freelist->objects[freelist->count++] = object;
    else
        PyObject_Free(object);
}

/* A `with` statement binds two methods each time. An ordinary bound method is tracked by the
 * garbage collector, and costs several times what this one does. */
typedef struct {
    PyObject_HEAD vectorcallfunc call;
    FastMethod body;
    PyTypeObject *owner;
    PyObject *self; /* owned; NULL while unbound */
} Method;

static PyTypeObject MethodType;
static Freelist free_methods;

static PyObject *method_call(PyObject *callable, PyObject *const *args, size_t flags,
                             PyObject *names) {
    Method *method = (Method *)callable;
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    if (method->self)
        return method->body(method->self, args, count);
    if (count < 1 || !Py_IS_TYPE(args[0], method->owner))
        return PyErr_Format(PyExc_TypeError, "the first argument must be a region");
    return method->body(args[0], args + 1, count - 1);
}

static PyObject *method_new(FastMethod body, PyTypeObject *owner, PyObject *self) {
    Method *method = compat_allocate(&free_methods, &MethodType);
    if (method) {
        method->call = method_call;
        method->body = body;
        method->owner = owner;
        method->self = Py_XNewRef(self);
    }
    return (PyObject *)method;
}

static PyObject *method_bind(PyObject *descriptor, PyObject *instance, PyObject *type) {
    Method *method = (Method *)descriptor;
    if (method->self || !instance || !Py_IS_TYPE(instance, method->owner))
        return Py_NewRef(descriptor);
    return method_new(method->body, method->owner, instance);
}

static void method_dealloc(Method *method) {
    Py_XDECREF(method->self);
    compat_free(&free_methods, method);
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

int compat_add_with_method(PyTypeObject *type, const char *name, FastMethod body) {
    PyObject *method = PyType_Ready(&MethodType) < 0 ? NULL : method_new(body, type, NULL);
    int status = method ? compat_set_type_attribute(type, name, method) : -1;
    Py_XDECREF(method);
    return status;
}

int compat_set_type_attribute(PyTypeObject *type, const char *name, PyObject *value) {
    int status = PyDict_SetItemString(type->tp_dict, name, value);
    PyType_Modified(type);
    return status;
}

vectorcallfunc compat_replace_entry(PyObject *function, vectorcallfunc entry) {
#ifdef Py_GIL_DISABLED
    return NULL;
#else
    vectorcallfunc former = PyVectorcall_Function(function);
#if PY_VERSION_HEX >= 0x030C0000
    PyFunction_SetVectorcall((PyFunctionObject *)function, entry);
#else
    ((PyFunctionObject *)function)->vectorcall = entry;
#endif
    return former;
#endif
}

bool compat_frames_are_hooked(void) {
    return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) !=
           _PyEval_EvalFrameDefault;
}

#if PY_VERSION_HEX < 0x030B0000
#define ADD_LEVELS(thread, levels) ((thread)->recursion_depth -= (levels))
#define RUNNING_FRAME(thread) (thread)->frame
#elif PY_VERSION_HEX < 0x030C0000
#define ADD_LEVELS(thread, levels) ((thread)->recursion_remaining += (levels))
#define RUNNING_FRAME(thread) (thread)->cframe->current_frame
#define LAST_OFFSET(frame) (_PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT))
#else
#define ADD_LEVELS(thread, levels) ((thread)->py_recursion_remaining += (levels))
#define LAST_OFFSET PyUnstable_InterpreterFrame_GetLasti
#endif

/* The module `profile` fails unless a frame's caller is the last frame that it has heard of. Its
 * profile function is a bound method. */
Absence compat_begin_absence(int levels, bool unlinks) {
    Absence absence = {PyThreadState_Get(), NULL, levels};
#ifdef RUNNING_FRAME
    PyThreadState *thread = absence.thread;
    ADD_LEVELS(thread, levels);
    unlinks &= !(thread->c_profileobj && PyMethod_Check(thread->c_profileobj));
    if ((absence.frame = RUNNING_FRAME(thread)) && unlinks)
        RUNNING_FRAME(thread) = RUNNING_FRAME(thread)->CALLER;
#endif
    return absence;
}

void compat_end_absence(Absence absence) {
#ifdef RUNNING_FRAME
    ADD_LEVELS(absence.thread, -absence.levels);
    RUNNING_FRAME(absence.thread) = absence.frame;
#endif
}

#if PY_VERSION_HEX >> 16 == 0x030B && !defined(Py_DEBUG)

/* CPython skips a frame that has not reached this instruction, and tells no tracer of its call. */
void compat_hide_code(PyCodeObject *code) {
    code->_co_firsttraceable = Py_SIZE(code);
}

/* CPython would tell tracers of such a frame's return, so they are set aside for that one event.
 * No Python code runs in between, as long as the collector does not. */
static Py_tracefunc tracer, profiler;
static bool was_collecting;

static int skip_event(PyObject *object, PyFrameObject *frame, int event, PyObject *value) {
    PyThreadState_Get()->c_tracefunc = tracer;
    PyThreadState_Get()->c_profilefunc = profiler;
    if (was_collecting)
        PyGC_Enable();
    return 0;
}

/* A copy of the code, as from cloudpickle, is hidden here, unless a tracer has heard the call. */
void compat_hide_frame(bool is_starting) {
    PyThreadState *thread = PyThreadState_Get();
    Frame *frame = RUNNING_FRAME(thread);
    ADD_LEVELS(thread, is_starting ? 1 : -1);
    if (!thread->cframe->use_tracing || thread->tracing) {
        compat_hide_code(frame->f_code);
    } else if (!is_starting && _PyFrame_IsIncomplete(frame)) {
        tracer = thread->c_tracefunc;
        profiler = thread->c_profilefunc;
        was_collecting = PyGC_Disable();
        thread->c_tracefunc = NULL;
        thread->c_profilefunc = skip_event;
    }
}

#else

void compat_hide_code(PyCodeObject *code) {
}

void compat_hide_frame(bool is_starting) {
    ADD_LEVELS(PyThreadState_Get(), is_starting ? 1 : -1);
}

#endif

static PyCodeObject *code_of(const Frame *frame) {
    PyObject *code = executable_of(frame);
    return code && PyCode_Check(code) ? (PyCodeObject *)code : NULL;
}

static FrameCursor cursor_at(const Frame *frame) {
    while (frame && !code_of(frame))
        frame = frame->CALLER;
    return (FrameCursor){frame, frame ? code_of(frame) : NULL};
}

FrameCursor compat_outer_frame(FrameCursor cursor) {
    return cursor_at(((const Frame *)cursor.frame)->CALLER);
}

/* PyCode_Addr2Line reads the state of sys.monitoring, which another thread may be changing. */
int compat_frame_line(FrameCursor cursor) {
    Frame *frame = (Frame *)cursor.frame;
#if PY_VERSION_HEX < 0x030B0000
    return PyFrame_GetLineNumber(frame);
#else
    int line, unused;
    PyCode_Addr2Location(cursor.code, LAST_OFFSET(frame), &line, &unused, &unused, &unused);
    return line;
#endif
}

/* As the interpreter ends, it frees the frames of threads that are still running. */
FrameCursor compat_innermost_frame(void) {
    PyThreadState *thread = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
#if PY_VERSION_HEX >= 0x030D0000
    return cursor_at(thread ? thread->current_frame : NULL);
#elif PY_VERSION_HEX >= 0x030B0000
    return cursor_at(thread && thread->cframe ? thread->cframe->current_frame : NULL);
#else
    return cursor_at(thread ? thread->frame : NULL);
#endif
}

#if PY_VERSION_HEX >= 0x030C0000

PyObject *compat_frame_function(FrameCursor cursor) {
    return OBJECT_IN(((const Frame *)cursor.frame)->f_funcobj);
}

PyObject *compat_frame_generator(FrameCursor cursor) {
    if (((const Frame *)cursor.frame)->owner != FRAME_OWNED_BY_GENERATOR)
        return NULL;
    return (PyObject *)((char *)cursor.frame - offsetof(PyGenObject, gi_iframe));
}

/* A parameter that an inner function uses is in a cell already. */
PyObject *compat_frame_first_argument(FrameCursor cursor) {
    const PyCodeObject *code = cursor.code;
    if (!code->co_argcount && !(code->co_flags & CO_VARARGS))
        return NULL;
    int index = code->co_argcount ? 0 : code->co_kwonlyargcount;
    PyObject *value = OBJECT_IN(((const Frame *)cursor.frame)->localsplus[index]);
    if (value && PyCell_Check(value))
        value = PyCell_GET(value);
    if (code->co_argcount || !value)
        return value;
    return PyTuple_Check(value) && PyTuple_GET_SIZE(value) ? PyTuple_GET_ITEM(value, 0) : NULL;
}

static Py_ssize_t extra_index = -1;

PyObject *compat_code_extra(PyCodeObject *code) {
    void *extra = NULL;
    if (extra_index >= 0)
        PyUnstable_Code_GetExtra((PyObject *)code, extra_index, &extra);
    return extra;
}

int compat_set_code_extra(PyCodeObject *code, PyObject *value) {
    if (extra_index < 0)
        extra_index = PyUnstable_Eval_RequestCodeExtraIndex((freefunc)Py_DecRef);
    int status = PyUnstable_Code_SetExtra((PyObject *)code, extra_index, value);
    if (status == 0)
        Py_INCREF(value);
    return status;
}

#else

PyObject *compat_frame_function(FrameCursor cursor) {
    return NULL;
}

PyObject *compat_frame_generator(FrameCursor cursor) {
    return NULL;
}

PyObject *compat_frame_first_argument(FrameCursor cursor) {
    return NULL;
}

PyObject *compat_code_extra(PyCodeObject *code) {
    return NULL;
}

int compat_set_code_extra(PyCodeObject *code, PyObject *value) {
    PyErr_SetString(PyExc_RuntimeError, "timing in place needs Python 3.12");
    return -1;
}

#endif

bool compat_is_async_item(PyObject *yielded) {
    return strcmp(Py_TYPE(yielded)->tp_name, "async_generator_wrapped_value") == 0;
}
