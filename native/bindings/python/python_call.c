#include "bindings/python/python_call.h"

#include "bindings/python/current_call.h"
#include "bindings/python/callbacks.h"
#include "core/call_entry.h"
#include "core/call_exit.h"

/* Only where it must be: a busy Python thread would keep the GIL for a whole switch interval. */
#define WITHOUT_GIL_IF_WAITING(call, step) (fht_call_may_wait(call) ? WITHOUT_GIL(step) : (step))

static void let_go(Held held) {
    Py_XDECREF(held.stream);
    if (held.range)
        callbacks_end_range(held.range);
}

/* Once the core has chosen the span's device. */
static int select_stream(PythonCall *own, Span *span, const Site *site) {
    if (callbacks_deliver_notices(span->device) < 0)
        return -1;
    if (!span->device || site->has_stream || own->call.reused_stream)
        return 0;
    return library_streams_apply(span, &own->held.stream);
}

/* All that comes between preparing a call and starting it. */
static int get_ready(PythonCall *own, const Site *site, PyObject *spec) {
    Call *call = &own->call;
    if ((call->limit && callbacks_warn_of_limit(spec, call->limit) < 0) ||
        select_stream(own, &call->span, site) < 0)
        return -1;
    if (site->sync && call->span.device)
        WITHOUT_GIL(fht_call_drain(call));
    return has_nvtx && !site->is_native ? callbacks_begin_range(call->node, &own->held.range) : 0;
}

static int enter_at(Position *position, const CallOptions *options, PyObject *spec, int device,
                    PythonCall **entered) {
    bool may_start = position->object && !has_nvtx;
    PythonCall *own = (PythonCall *)fht_call_prepare(options, device, position->cursor, may_start);
    if (!own)
        return 0;
    if (!own->call.options) {
        if (get_ready(own, options->site, spec) < 0) {
            let_go(own->held);
            fht_call_drop(&own->call);
            return -1;
        }
        position_publish(position);
        WITHOUT_GIL_IF_WAITING(&own->call, fht_call_begin_span(&own->call));
        fht_call_start(&own->call, options, position->cursor);
    }
    own->context_changes = compat_context_changes();
    *entered = own;
    return 0;
}

int python_call_enter(const CallOptions *options, PyObject *spec, int device,
                      PythonCall **entered) {
    *entered = NULL;
    int status = callbacks_admit(spec);
    if (status <= 0)
        return status;
    Position position;
    position_acquire(&position);
    status = enter_at(&position, options, spec, device, entered);
    position_release(&position);
    return status;
}

static void wait_for_device(PythonCall *own, const Site *site) {
    Span waited;
    if (WITHOUT_GIL(fht_call_end_span(&own->call, &waited)) &&
        select_stream(own, &waited, site) < 0)
        raise_later();
    if (waited.device)
        WITHOUT_GIL(fht_call_wait(&own->call, &waited));
}

/* A call that is left by a coroutine's code may have had an `await` in it. */
static bool has_awaited(const PythonCall *own) {
    if (own->context_changes == compat_context_changes())
        return false;
    PyCodeObject *code = compat_innermost_frame().code;
    return code && code->co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR);
}

void python_call_close(PythonCall *own, Ending ending) {
    Call *call = &own->call;
    bool has_ended = ending == RETURNED || ending == RAISED;
    if (call->options->site->sync && has_ended)
        wait_for_device(own, call->options->site);
    call->has_awaited = has_awaited(own);
    Held held = own->held;
    Position position;
    position_acquire(&position);
    if (has_ended
            ? WITHOUT_GIL_IF_WAITING(call, fht_call_exit(call, position.cursor, ending == RAISED))
            : fht_call_discard(call, position.cursor, ending == CANCELLED))
        position_publish(&position);
    position_release(&position);
    let_go(held);
}

int python_call_record(const CallOptions *options, PyObject *spec, int64_t host_ns,
                       int64_t device_ns) {
    int status = callbacks_admit(spec);
    if (status <= 0)
        return status;
    Position position;
    position_acquire(&position);
    Limit limit = fht_call_record(options, position.cursor, host_ns, device_ns);
    position_release(&position);
    return limit ? callbacks_warn_of_limit(spec, limit) : 0;
}
