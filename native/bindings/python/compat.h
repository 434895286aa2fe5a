/* All that depends on CPython's version, its build or its internals. Only compat* files may.
 *
 * Checked on CPython 3.10 to 3.14, and on free-threaded 3.14. Each use of an internal is here only
 * because it pays, or because nothing public can do its job: CONTRIBUTING.md has the rule and the
 * measurements. */
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <structmember.h>

/* Newer public functions, for older versions -------------------------------------------------- */

/* A critical section guards an object as the GIL would: it ends while its thread is blocked. */
#if PY_VERSION_HEX < 0x030D0000
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }

static inline int PyDict_GetItemRef(PyObject *dict, PyObject *key, PyObject **value) {
    *value = Py_XNewRef(PyDict_GetItemWithError(dict, key));
    return *value ? 1 : PyErr_Occurred() ? -1 : 0;
}
#endif

#if PY_VERSION_HEX < 0x030C0000
#include <frameobject.h>

static inline PyObject *PyFrame_GetVar(PyFrameObject *frame, PyObject *name) {
    return PyErr_Format(PyExc_RuntimeError, "this needs Python 3.12");
}
#endif

/* Keep a free-threaded interpreter from turning the GIL on when it imports the module. */
int compat_declare_thread_safe(PyObject *module);

/* Whether the thread may run code of the main interpreter right now. Any thread may ask. */
bool compat_holds_gil(void);

/* The value, if any, of a call that may block. The GIL is released meanwhile. */
#define WITHOUT_GIL(call)                                                                          \
    ({                                                                                             \
        __attribute__((cleanup(restore_thread), unused)) PyThreadState *was = PyEval_SaveThread(); \
        call;                                                                                      \
    })

static inline void restore_thread(PyThreadState **saved) {
    PyEval_RestoreThread(*saved);
}

/* Contexts ------------------------------------------------------------------------------------ */

/* Tells one task from another: the running context, which may be NULL until a variable is set. */
static inline PyObject *compat_running_context(const PyThreadState *thread) {
    return thread->context;
}

/* Changes whenever the thread enters or leaves a context, as it does for each step of a task. */
static inline uint64_t compat_context_changes(void) {
    return PyThreadState_Get()->context_ver;
}

/* True for a thread's own context, and false for one that was entered, as a task's is. */
bool compat_is_threads_own(PyObject *context);

/* PyContextVar_Set, where a failure only leaves the variable as it was. */
void compat_set_variable(PyObject *variable, PyObject *value);

/* The value of this type in the calling thread's running context, or NULL. It needs no GIL: only
 * the thread itself changes that context, and no reference count is touched. The result is
 * borrowed. */
PyObject *compat_context_value(PyTypeObject *type);

/* Objects ------------------------------------------------------------------------------------- */

/* Freed objects of one static type, which are quicker to reuse than to allocate. */
typedef struct {
    int count;
    PyObject *objects[4];
} Freelist;

void *compat_allocate(Freelist *freelist, PyTypeObject *type);
void compat_free(Freelist *freelist, void *object);

typedef PyObject *(*FastMethod)(PyObject *self, PyObject *const *args, Py_ssize_t count);

/* Give a static type a method that is quick to bind, for __enter__ and __exit__. */
int compat_add_with_method(PyTypeObject *type, const char *name, FastMethod body);

/* Set an attribute of a static type, without changing its slots. */
int compat_set_type_attribute(PyTypeObject *type, const char *name, PyObject *value);

/* Functions ----------------------------------------------------------------------------------- */

/* Make calls of a Python function go to `entry`, and return the entry that it had. On a
 * free-threaded build this does nothing and returns NULL, so `entry` can rely on the GIL. CPython
 * 3.11 skips the entry when the caller is Python code too. */
vectorcallfunc compat_replace_entry(PyObject *function, vectorcallfunc entry);

/* Whether torch.compile or a debugger has hooked the running of frames. */
bool compat_frames_are_hooked(void);

/* Hiding the running frame, which is a wrapper's. Before 3.12, nothing can be timed in place ----
 */

enum { CAN_HIDE_FRAMES = PY_VERSION_HEX < 0x030C0000 };

typedef struct {
    PyThreadState *thread;
    void *frame;
    int levels;
} Absence;

/* Until it ends, the thread may recurse deeper by `levels`. If it `unlinks` the frame, what the
 * frame calls takes the frame's caller for its own. From 3.12 on, this does nothing. */
Absence compat_begin_absence(int levels, bool unlinks);
void compat_end_absence(Absence absence);

/* On 3.11, hide the frames of a plain function's code. Unlike unlinking, this needs no C call, so
 * the function's own calls use no C stack. It must bracket its body with compat_hide_frame(). */
void compat_hide_code(PyCodeObject *code);
void compat_hide_frame(bool is_starting);

/* Frames, without the GIL --------------------------------------------------------------------- */

/* Only a thread itself changes its frames, and they keep their code alive. So it can read them at
 * any time, as long as it touches no reference count. No public function does that. */
typedef struct {
    const void *frame;  /* NULL beyond the outermost */
    PyCodeObject *code; /* borrowed */
} FrameCursor;

FrameCursor compat_innermost_frame(void);
FrameCursor compat_outer_frame(FrameCursor cursor);
int compat_frame_line(FrameCursor cursor);

/* What sys.monitoring does not tell its callbacks. Before 3.12, these are never called --------- */

/* These three give a borrowed reference, or NULL. A frame has a first argument until it runs. */
PyObject *compat_frame_function(FrameCursor cursor);
PyObject *compat_frame_generator(FrameCursor cursor);
PyObject *compat_frame_first_argument(FrameCursor cursor);

/* An object that a code object owns on our behalf. It can be set once. */
PyObject *compat_code_extra(PyCodeObject *code);
int compat_set_code_extra(PyCodeObject *code, PyObject *value);

/* Whether an async generator yields this to its consumer, and not to the event loop. */
bool compat_is_async_item(PyObject *yielded);
