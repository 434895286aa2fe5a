#include "listener/listener.h"

#include <string.h>

#include "base/peek.h"
#include "base/threads.h"
#include "base/tsc_clock.h"
#include "cuda/device.h"
#include "listener/call_notes.h"
#include "listener/copy_contents.h"
#include "listener/driver_hooks.h"
#include "listener/heard_calls.h"
#include "listener/polling.h"
#include "stacks/stack_table.h"
#include "store/layout.h"

/* What the listener adds to a launch that is not inspected. */
#define HEARING_NS 200

/* A thread's outermost driver call. Those of an inspection come inside it, and are passed over. */
typedef struct {
    bool is_inside;
    bool is_captured;  /* its work goes into a graph, and does not run */
    CUcontext context; /* of its latest call, on `device` */
    uint32_t device, thread;
    uint16_t planning_stack, planners; /* as in a CallerState */
    TscClock clock;
    Polling polling;
    DriverCall asked;
    HeardCall call;
} Caller;

atomic_bool listener_inspects;
atomic_int fht_inspection_pauses;
void (*_Atomic after_cuda_init)(void), (*_Atomic before_device_reset)(void);

static _Thread_local Caller own;
/* The sampler peeks at these. Threads end without notice, so a slot can dangle. */
enum { CALLER_SLOTS = 4096 };
static Caller *_Atomic callers[CALLER_SLOTS], *_Atomic latest_caller;
static atomic_bool is_installed;
static atomic_bool has_heard_start;         /* a cuInit before which CUDA was not running */
static atomic_int captures, holding_copies; /* that are known to be under way */
static atomic_bool has_heard_hold;          /* at any time. Such a stream may wait for the GIL */
static _Atomic uint32_t serial; /* of the streams as they are; 0 until it is asked for */

const char *listener_bypass(void) {
    bool is_unheard = is_installed && !driver_was_hooked_late && !has_heard_start;
    return is_unheard && driver_device_count() && !has_heard_start
               ? "CUDA started without a call that could be heard"
               : NULL;
}

static void count_capture_end(void) {
    for (int known = captures;
         known && !atomic_compare_exchange_weak(&captures, &known, known - 1);)
        ;
}

/* A capture may have begun before the hooks came. Any error means that the launch will fail. */
SELDOM static bool is_capturing(CUstream stream) {
    int status = 0, result = cuda.stream_is_capturing(stream, &status), none = 0;
    if (status)
        atomic_compare_exchange_strong(&captures, &none, 1);
    return status || result != CUDA_SUCCESS;
}

SELDOM static void begin_inspection(Caller *caller) {
    HeardCall *call = &caller->call;
    if (!(caller->is_captured = is_capturing(caller->asked.stream)))
        call->inspection = inspection_begin(call->context, caller->asked.stream);
    if (!call->inspection)
        estimate_retry(call->estimate);
    int64_t now = tsc_now_ns(&caller->clock);
    call->added_ns += now - call->start_ns;
    call->start_ns = now;
}

SELDOM static void end_inspection(Caller *caller, bool has_succeeded) {
    HeardCall *call = &caller->call;
    if (has_succeeded && inspection_end(call->inspection, caller->asked.stream))
        call->added_ns += tsc_now_ns(&caller->clock) - call->end_ns;
    else
        heard_call_drop_inspection(call);
}

SELDOM static uint32_t read_origin(Caller *caller) {
    HeardCall *call = &caller->call;
    uint32_t origin = frame_reader && !fht_inspection_pauses ? notes_origin().word : 0;
    if (origin) {
        estimate_set_origin(call->estimate, origin);
        call->start_ns = tsc_now_ns(&caller->clock);
    }
    return origin;
}

static void begin_work(Caller *caller) {
    HeardCall *call = &caller->call;
    if ((caller->is_captured = captures && is_capturing(caller->asked.stream)))
        return;
    Queued work = driver_call_work(&caller->asked);
    call->work = work.kind ?: WORK_KERNEL;
    call->route = work.route;
    call->size = work.size;
    call->added_ns = HEARING_NS;
    if (RARELY(!work.kind)) {
        call->form = FORM_OTHER;
        return;
    }
    Choice choice =
        estimates_choose(&work, listener_inspects && !fht_inspection_pauses, call->start_ns);
    call->estimate = choice.estimate;
    call->is_first_launch = choice.is_first_launch;
    if (work.function) {
        caller->planning_stack = 0;
        call->notes.word = RARELY(choice.reads_stack) ? read_origin(caller) : choice.origin;
    }
    if (choice.inspects)
        begin_inspection(caller);
}

/* Count the call in or out, if it waits for a stream or holds one. The driver holds the stream
 * throughout a copy that the host has to wait for. */
SELDOM static void count_under_way(const HeardCall *call, int change) {
    bool is_copy = call->work == WORK_COPY;
    bool awaits_copy = call->role == ROLE_COPY || (is_copy && call->route == ROUTE_PAGEABLE_DOWN);
    if (awaits_copy || call->form == FORM_STREAM_WAIT || call->form == FORM_CONTEXT_WAIT)
        heard_waits_add(call->form == FORM_CONTEXT_WAIT ? 0 : call->stream, change);
    if (awaits_copy || (is_copy && call->route == ROUTE_PAGEABLE_UP))
        holding_copies += change;
}

/* The thread's number changes only in a fork, and a child has no context. */
SELDOM static void note_context(Caller *caller, CUcontext context) {
    caller->thread = os_thread_id();
    callers[caller->thread % CALLER_SLOTS] = caller;
    if (context)
        caller->device = later(0, context_ordinal(caller->context = context)) % MAX_DEVICES;
}

SELDOM static void add_staging(const Caller *caller, int64_t began_ns, int64_t now) {
    heard_calls_add(&(HeardCall){began_ns, now, .thread = caller->thread, .role = ROLE_STAGING});
}

static void begin_call(Caller *caller) {
    const DriverFunction *function = caller->asked.function;
    int64_t now = tsc_now_ns(&caller->clock);
    CUcontext context = function->names_context ? (CUcontext)caller->asked.arguments[0] : NULL;
    if (!RARELY(context))
        cuda.context_current(&context);
    if (!context || context != caller->context)
        note_context(caller, context);
    int64_t staged_ns = polling_interrupt(&caller->polling, function->role, now);
    if (staged_ns)
        add_staging(caller, staged_ns, now);
    if (function->role == ROLE_FREE || function->role == ROLE_ALLOCATE) /* which may unregister */
        contents_note_free();
    atomic_store_explicit(&latest_caller, caller, memory_order_relaxed);
    caller->is_captured = false;
    HeardCall *call = memset(&caller->call, 0, sizeof *call);
    call->start_ns = now;
    call->context = context;
    call->stream = heard_stream_key(context, caller->asked.stream);
    call->thread = caller->thread;
    call->device = caller->device;
    call->role = function->role;
    call->form = function->form == FORM_HOLD ? FORM_EVENT_WAIT : function->form;
    if (queues_work(function->role))
        begin_work(caller);
    if (function->role != ROLE_LAUNCH)
        count_under_way(call, 1);
}

static void end_call(Caller *caller, bool has_succeeded) {
    HeardCall *call = &caller->call;
    call->end_ns = tsc_now_ns(&caller->clock);
    if (call->inspection)
        end_inspection(caller, has_succeeded);
    if (!RARELY(!has_succeeded || caller->is_captured)) {
        notes_take(call, &caller->asked);
        heard_calls_add(call);
    }
    if (call->role != ROLE_LAUNCH)
        count_under_way(call, -1);
}

SELDOM static void end_poll(Caller *caller, int result) {
    int64_t began_ns = polling_note(&caller->polling, (void *)caller->asked.arguments[0], result);
    if (!began_ns)
        return;
    HeardCall call = {began_ns, now_ns(), .thread = os_thread_id(), .role = ROLE_WAIT};
    notes_take(&call, &caller->asked);
    heard_calls_add(&call);
}

/* At both ends of a call, because nobody knows when in between its stream gets the order. */
static void note_order(const DriverFunction *function) {
    if (function->role != ROLE_WAIT && function->role != ROLE_POLL)
        atomic_store_explicit(&serial, 0, memory_order_release);
}

/* For the functions that are heard in every mode. Returns whether to follow the call. */
SELDOM static bool note_in_any_mode(const DriverFunction *function) {
    if (function->form == FORM_INIT && !has_heard_start && !driver_device_count())
        has_heard_start = true;
    if (function->form != FORM_HOLD)
        return true;
    has_heard_hold = true;
    return notes_are_taken() && function->stream != NO_STREAM;
}

EACH_LAUNCH static bool before(StubCall *stub) {
    const DriverHook *hook = stub->hook;
    const DriverFunction *function = &hook->function;
    stub->target = hook->target;
    if (function->form < FORM_HOLD ? !notes_are_taken() : !note_in_any_mode(function))
        return false;
    if (RARELY(function->form == FORM_LOOK_UP)) { /* the driver's callers may ask from inside it */
        stub->state = (void *)stub->registers[1];
        stub->name = (const char *)stub->registers[0];
        return true;
    }
    Caller *caller = stub->state = &own;
    __asm__("" : "+r"(caller)); /* or the compiler asks the loader for the address at each use */
    if (RARELY(caller->is_inside || (function->role == ROLE_POLL && driver_query_is_ours)))
        return false;
    caller->is_inside = true;
    note_order(function);
    void (*save_results)(void) = function->form == FORM_RESET ? before_device_reset : NULL;
    if (RARELY(save_results))
        save_results();
    driver_call_read(&caller->asked, function, stub);
    if (function->form <= FORM_HOLD && function->role != ROLE_POLL)
        begin_call(caller);
    return true;
}

SELDOM static void end_in_any_mode(Form form, int result) {
    if (form == FORM_BEGIN_CAPTURE)
        captures += result == CUDA_SUCCESS;
    else if (form == FORM_END_CAPTURE)
        count_capture_end();
    else if (form == FORM_UNLOAD)
        estimates_note_unload();
    else if (form == FORM_INIT && !result && after_cuda_init && !listener_bypass())
        after_cuda_init();
}

EACH_LAUNCH static void after(StubCall *stub) {
    const DriverFunction *function = &((const DriverHook *)stub->hook)->function;
    int result = stub->registers[0];
    if (RARELY(function->form == FORM_LOOK_UP)) {
        void **found = stub->state;
        if (result == CUDA_SUCCESS && found && *found)
            *found = driver_hooks_answer(stub->name, *found);
        return;
    }
    Caller *caller = stub->state;
    note_order(function);
    if (function->role == ROLE_POLL)
        end_poll(caller, result);
    else if (function->form <= FORM_HOLD)
        end_call(caller, result == CUDA_SUCCESS);
    else
        end_in_any_mode(function->form, result);
    caller->is_inside = false;
}

const char *listener_install(const char *library) {
    static const StubHandlers handlers = {before, after};
    const char *problem = driver_hooks_install(library, &handlers);
    is_installed = !problem;
    return problem ?: listener_bypass();
}

bool listener_rules_out_captures(void) {
    return notes_are_taken() && !driver_was_hooked_late && !captures;
}

bool listener_rules_out_holds(void) {
    return notes_are_taken() && !driver_was_hooked_late && !has_heard_hold && !holding_copies;
}

uint64_t listener_work_serial(void) {
    static _Atomic uint32_t serials;
    uint64_t epoch = fht_notes_epoch();
    if (!listener_rules_out_captures() || holding_copies)
        return 0;
    uint32_t known = serial, fresh = known ?: ++serials;
    return epoch << 32 |
           (known || atomic_compare_exchange_strong(&serial, &known, fresh) ? fresh : known);
}

void listener_note_planning(int change) {
    own.planners += change;
    if (change > 0 && !own.planning_stack && frame_reader) {
        own.planning_stack = notes_origin().stack;
        note_context(&own, NULL);
        latest_caller = &own;
    }
}

/* A function that is not timed, such as a query, leaves the previous call in place. */
CallerState listener_caller_state(uint32_t thread) {
    Caller copy;
    const Caller *caller = thread == LATEST_CALLER ? latest_caller : callers[thread % CALLER_SLOTS];
    if (!notes_are_taken() || !PEEK(&copy, caller) ||
        (thread != LATEST_CALLER && copy.thread != thread))
        return (CallerState){0};
    const HeardCall *call = &copy.call;
    return (CallerState){call->start_ns,
                         call->end_ns,
                         copy.planning_stack,
                         call->role,
                         copy.is_inside && !call->end_ns,
                         call->is_first_launch,
                         copy.planners > 0};
}

void listener_correlate(uint32_t correlation) {
    own.call.correlation = own.call.correlation ?: correlation;
}

void listener_reset(void) {
    captures = 0;
    is_installed = false;
    has_heard_start = false;
    has_heard_hold = false;
    driver_was_hooked_late = false;
}
