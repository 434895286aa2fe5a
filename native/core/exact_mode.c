#include "core/exact_mode.h"

#include "base/clock.h"
#include "cupti/control.h"
#include "cupti/activity_buffers.h"
#include "cupti/region_log.h"

bool exact_on;
static uint64_t calls = OUTSIDE; /* the latest number that was given out */
static uint64_t first_call;      /* those before it are from before the latest LOG_RESTART */
static uint64_t beginnings, backward_calls;
static uint64_t default_streams[MAX_DEVICES];

static uint64_t place_of(const Call *call) {
    if (!call || call->node->store != recorder.store || call->thread != PyThreadState_Get()->id)
        return OUTSIDE;
    return call->log_number >= first_call ? call->log_number : IN_UNSEEN_CALL;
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
    region_log_add((LogEntry){.kind = LOG_RESTART,
                              .call = elsewhere > 0 ? IN_UNSEEN_CALL : OUTSIDE,
                              .other = backward_calls,
                              .stats = store ? &store->process : NULL,
                              .generation = store ? store->generation : 0,
                              .awaits_store = exact_on && !store});
    region_log_add((LogEntry){.kind = LOG_MOVE, .call = place_of(current)});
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
    return call->nested && call->parent->log_number >= first_call ? call->parent->log_number
                                                                  : IN_UNSEEN_CALL;
}

/* A host-only call is not looked into: its work is that of the call around it. */
APART void exact_open(Call *call, bool host_only) {
    if (region_log_may_resume())
        begin();
    call->has_log_number = !host_only;
    call->log_number = host_only ? place_around(call) : ++calls;
    if (!host_only)
        region_log_add((LogEntry){.kind = LOG_OPEN,
                                  .call = call->log_number,
                                  .other = place_around(call),
                                  .stats = &call->node->stats,
                                  .generation = call->node->store->generation,
                                  .stream = stream_of(&call->span),
                                  .owner = call->node->stats.owner});
    exact_move(skip_abandoned(call->parent), call);
}

void exact_resume(Call *call) {
    if (call->has_log_number)
        region_log_add(
            (LogEntry){.kind = LOG_RESUME, .call = call->log_number, .other = place_around(call)});
    else
        call->log_number = place_around(call);
}

/* Even a move that changes nothing shows whether the thread has switched tasks. */
void exact_move(const Call *from, const Call *to) {
    region_log_add((LogEntry){.kind = LOG_MOVE, .call = place_of(to), .other = place_of(from)});
}

APART void exact_close(const Call *call, const Region *region, bool unclassified) {
    if (current_call(PyThreadState_Get()) == call)
        exact_move(call, skip_abandoned(call->parent));
    if (!call->has_log_number)
        return;
    bool counts = region && !call->warmup && call->span.untimed != CALLS_CAPTURE &&
                  !(call->span.untimed == CALLS_SAMPLED_OUT && span_is_capturing(&call->span));
    region_log_add((LogEntry){.kind = LOG_CLOSE,
                              .call = call->log_number,
                              .host_ns = counts ? call->host_ns : -1,
                              .flops = counts && !call->failed ? region->flops : -1,
                              .bytes = counts && !call->failed ? region->bytes : -1,
                              .first = call->first,
                              .unclassified = unclassified});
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

static void set_logging(bool on) {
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
        set_logging(for_regions == Py_True);
    return PyLong_FromLong(error);
}

static PyObject *stop(PyObject *module, PyObject *at_once) {
    set_logging(false);
    PyThreadState *state = PyEval_SaveThread();
    if (at_once == Py_True)
        control_stop();
    else
        control_drain();
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

static PyObject *poll_now(PyObject *module, PyObject *unused) {
    Totals totals;
    PyThreadState *state = PyEval_SaveThread();
    int64_t attributed_ns = control_poll(&totals);
    PyEval_RestoreThread(state);
    return Py_BuildValue("L(ddd)", (long long)attributed_ns, totals.kernel_ns, totals.other_ns,
                         totals.dropped);
}

static PyObject *is_running(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(control_is_running());
}

/* In C, so that neither a traceback nor torch.compile meets a frame of ours. */
static PyObject *call_in_backward(PyObject *function, PyObject *args, PyObject *keywords) {
    uint64_t began = beginnings;
    backward_calls++;
    if (exact_on)
        region_log_add((LogEntry){.kind = LOG_BACKWARD_BEGIN});
    PyObject *result = PyObject_Call(function, args, keywords);
    backward_calls--;
    if (exact_on)
        region_log_add((LogEntry){.kind = LOG_BACKWARD_END, .other = began != beginnings});
    return result;
}

static PyObject *in_backward(PyObject *module, PyObject *function) {
    static PyMethodDef method = {"run_backward", (PyCFunction)(void (*)(void))call_in_backward,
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
            {"poll", poll_now, METH_NOARGS},
            {"is_running", is_running, METH_NOARGS},
            {"in_backward", in_backward, METH_O},
            {0},
        },
};

PyObject *exact_module(void) {
    return PyModule_Create(&definition);
}
