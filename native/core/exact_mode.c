#include "core/exact_mode.h"

#include "base/clock.h"
#include "cupti/control.h"
#include "cupti/activity_buffers.h"
#include "cupti/region_log.h"

bool exact_on;
static uint64_t calls = OUTSIDE; /* the latest number that was given out */
static uint64_t first_call;      /* those before it are from before the latest STEP_BEGIN */
static uint64_t beginnings, in_backward;
static uint64_t default_streams[MAX_DEVICES];

static uint64_t place_of(const Call *call) {
    if (!call || call->node->store != recorder.store || call->thread != PyThreadState_Get()->id)
        return OUTSIDE;
    return call->scope >= first_call ? call->scope : IN_UNSEEN_CALL;
}

/* A thread that has not moved yet is outside all regions, unless it may be in an open call. */
static void begin(void) {
    StoreObject *store = exact_on ? recorder.store : NULL;
    int64_t elsewhere = store ? store->running : 0;
    Call *current = current_call(PyThreadState_Get());
    for (Call *call = current; call && place_of(call) != OUTSIDE; call = call->parent)
        elsewhere -= call->running;
    first_call = calls + 1;
    beginnings++;
    trail_add((Step){.kind = STEP_BEGIN,
                     .call = elsewhere > 0 ? IN_UNSEEN_CALL : OUTSIDE,
                     .other = in_backward,
                     .figures = store ? &store->process : NULL,
                     .generation = store ? store->generation : 0,
                     .awaits_store = exact_on && !store});
    trail_add((Step){.kind = STEP_MOVE, .call = place_of(current)});
}

void exact_follow_store(void) {
    if (exact_on)
        begin();
}

/* 0 if it is not known. */
static uint64_t stream_of(const Span *span) {
    if (!span->device)
        return 0;
    uint64_t *known = &default_streams[span->device->ordinal];
    if (*known && !span->stream)
        return *known;
    uint32_t context, stream;
    if (cupti.context_id(span->device->context, &context) ||
        cupti.stream_id(span->device->context, span->stream, 0, &stream))
        return 0;
    if (!span->stream)
        *known = stream_key(context, stream);
    return stream_key(context, stream);
}

static uint64_t place_around(const Call *call) {
    return call->nested && call->parent->scope >= first_call ? call->parent->scope : IN_UNSEEN_CALL;
}

/* A host-only call is not looked into: its work is that of the call around it. */
APART void exact_open(Call *call, bool host_only) {
    if (trail_may_resume())
        begin();
    call->has_scope = !host_only;
    call->scope = host_only ? place_around(call) : ++calls;
    if (!host_only)
        trail_add((Step){.kind = STEP_OPEN,
                         .call = call->scope,
                         .other = place_around(call),
                         .figures = &call->node->figures,
                         .generation = call->node->store->generation,
                         .stream = stream_of(&call->span),
                         .owner = call->node->figures.owner});
    exact_move(skip_abandoned(call->parent), call);
}

void exact_resume(Call *call) {
    if (call->has_scope)
        trail_add((Step){.kind = STEP_ADOPT, .call = call->scope, .other = place_around(call)});
    else
        call->scope = place_around(call);
}

/* Even a move that changes nothing shows whether the thread has switched tasks. */
void exact_move(const Call *from, const Call *to) {
    trail_add((Step){.kind = STEP_MOVE, .call = place_of(to), .other = place_of(from)});
}

APART void exact_close(const Call *call, const Region *region, bool mute) {
    if (current_call(PyThreadState_Get()) == call)
        exact_move(call, skip_abandoned(call->parent));
    if (!call->has_scope)
        return;
    bool counts = region && !call->warmup && call->span.untimed != CALLS_CAPTURE &&
                  !(call->span.untimed == CALLS_SAMPLED_OUT && span_is_capturing(&call->span));
    trail_add((Step){.kind = STEP_CLOSE,
                     .call = call->scope,
                     .host_ns = counts ? call->host_ns : -1,
                     .flops = counts && !call->failed ? region->flops : -1,
                     .bytes = counts && !call->failed ? region->bytes : -1,
                     .first = call->first,
                     .mute = mute});
}

APART bool exact_was_lost(void) {
    bool lost = exact_on && control_state == TRACE_LOST;
    exact_on &= !lost;
    return lost;
}

bool exact_after_fork_in_child(void) {
    exact_on = false;
    return control_after_fork_in_child();
}

static PyObject *load(PyObject *module, PyObject *path) {
    PyObject *encoded;
    if (!PyUnicode_FSConverter(path, &encoded))
        return NULL;
    const char *problem = cupti_load(PyBytes_AS_STRING(encoded));
    Py_DECREF(encoded);
    return problem ? PyUnicode_DecodeFSDefault(problem) : Py_NewRef(Py_None);
}

static PyObject *other_client(PyObject *module, PyObject *unused) {
    uint64_t theirs = 0;
    PyThreadState *state = PyEval_SaveThread();
    bool taken = !control_is_running() && cupti_is_taken();
    bool has_clock = taken && cupti.timestamp(&theirs) == RESULT_OK &&
                     llabs((int64_t)theirs - read_clock(CLOCK_REALTIME)) > 3600 * SECOND;
    PyEval_RestoreThread(state);
    return Py_BuildValue("NN", PyBool_FromLong(taken), PyBool_FromLong(has_clock));
}

static void leave_trail(bool on) {
    if (on != exact_on) {
        exact_on = on;
        begin();
    }
}

static PyObject *start(PyObject *module, PyObject *for_regions) {
    PyThreadState *state = PyEval_SaveThread();
    int error = control_start();
    PyEval_RestoreThread(state);
    memset(default_streams, 0, sizeof default_streams);
    if (!error)
        leave_trail(for_regions == Py_True);
    return PyLong_FromLong(error);
}

static PyObject *stop(PyObject *module, PyObject *at_once) {
    leave_trail(false);
    PyThreadState *state = PyEval_SaveThread();
    if (at_once == Py_True)
        control_stop();
    else
        control_drain();
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

static PyObject *fold_now(PyObject *module, PyObject *unused) {
    Totals totals;
    PyThreadState *state = PyEval_SaveThread();
    int64_t folded_ns = control_fold(&totals);
    PyEval_RestoreThread(state);
    return Py_BuildValue("L(ddd)", (long long)folded_ns, totals.kernel_ns, totals.other_ns,
                         totals.dropped);
}

static PyObject *is_running(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(control_is_running());
}

/* In C, so that neither a traceback nor torch.compile meets a frame of ours. */
static PyObject *call_lending(PyObject *function, PyObject *args, PyObject *keywords) {
    uint64_t began = beginnings;
    in_backward++;
    if (exact_on)
        trail_add((Step){.kind = STEP_LEND});
    PyObject *result = PyObject_Call(function, args, keywords);
    in_backward--;
    if (exact_on)
        trail_add((Step){.kind = STEP_RECALL, .other = began != beginnings});
    return result;
}

static PyObject *lending(PyObject *module, PyObject *function) {
    static PyMethodDef method = {"run_backward", (PyCFunction)(void (*)(void))call_lending,
                                 METH_VARARGS | METH_KEYWORDS};
    return PyCFunction_New(&method, function);
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "fhelium_trace.recording._native.exact",
    .m_size = -1,
    .m_methods =
        (PyMethodDef[]){
            {"load", load, METH_O},
            {"other_client", other_client, METH_NOARGS},
            {"start", start, METH_O},
            {"stop", stop, METH_O},
            {"fold", fold_now, METH_NOARGS},
            {"is_running", is_running, METH_NOARGS},
            {"lending", lending, METH_O},
            {0},
        },
};

PyObject *exact_module(void) {
    return PyModule_Create(&definition);
}
