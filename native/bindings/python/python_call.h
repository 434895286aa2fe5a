/* Takes one call through the core's steps, and adds what only Python knows: the task, the
 * libraries' current stream, NVTX ranges and warnings. Those that return int give -1 as in
 * callbacks.h. */
#pragma once
#include "bindings/python/compat.h"
#include "core/call.h"

/* What an open call keeps alive. */
typedef struct {
    PyObject *stream; /* a library's current stream, or NULL */
    PyObject *range;  /* its NVTX range, or NULL */
} Held;

typedef struct PythonCall {
    Call call;
    Held held;
    /* For the region object that it was entered through, if any. */
    struct PythonCall *older;
    int64_t skipped_before;
    uint64_t context_changes; /* at entry */
} PythonCall;

_Static_assert(sizeof(PythonCall) <= sizeof(Call) + BINDING_BYTES, "raise BINDING_BYTES");

/* Sets `*entered` to the open call, or to NULL if nothing is recorded. `spec` is the site's Spec.
 */
int python_call_enter(const CallOptions *options, PyObject *spec, int device, PythonCall **entered);

typedef enum { RETURNED, RAISED, CANCELLED, ABANDONED } Ending;

/* It never raises. The call is gone afterwards. */
void python_call_close(PythonCall *call, Ending ending);

/* Add a whole call that was measured elsewhere. */
int python_call_record(const CallOptions *options, PyObject *spec, int64_t host_ns,
                       int64_t device_ns);
