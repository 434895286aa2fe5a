#include "listener/call_notes.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/locks.h"
#include "base/threads.h"
#include "listener/copy_contents.h"
#include "stacks/stack_table.h"
#include "store/pauses.h"

/* The driver puts a smaller pageable upload into the stream's queue, and returns. */
enum { LARGEST_QUEUED_UPLOAD = 64 << 10 };

static _Atomic uint64_t epoch;

FORK_SAFE_LOCK(pthread_mutex_t, loan_lock); /* the innermost lock */
static struct {
    int lenders;
    uint32_t source, stack;
    bool only_to_downloads, was_used;
} loan;
static _Atomic uint32_t backward_caller; /* the lender, if it is in backward() */

void notes_switch(bool on) {
    contents_note_free(); /* frees go unheard while the listener is off */
    epoch += epoch % 2 != on;
}

bool notes_are_taken(void) {
    return epoch % 2;
}

uint64_t fht_notes_epoch(void) {
    return epoch;
}

uint32_t notes_lend_line(bool only_to_downloads) {
    uint32_t source = notes_are_taken() ? sources_find() : SOURCE_UNKNOWN;
    uint32_t stack = notes_are_taken() ? stack_of_caller() : 0;
    pthread_mutex_lock(&loan_lock);
    if (loan.lenders++ == 0) {
        loan.source = source;
        loan.stack = stack;
        backward_caller = stack && !only_to_downloads ? os_thread_id() : 0;
        loan.only_to_downloads = only_to_downloads;
        loan.was_used = false;
    } else if (source && source != loan.source) {
        loan.source = SOURCE_UNKNOWN;
        loan.stack = 0;
    }
    pthread_mutex_unlock(&loan_lock);
    return source;
}

bool notes_end_loan(void) {
    pthread_mutex_lock(&loan_lock);
    loan.lenders -= loan.lenders > 0;
    if (!loan.lenders || backward_caller == os_thread_id())
        backward_caller = 0;
    bool was_used = loan.was_used;
    pthread_mutex_unlock(&loan_lock);
    return was_used;
}

uint32_t notes_backward_caller(void) {
    return backward_caller;
}

SELDOM Notes notes_origin(void) {
    uint32_t stack = stack_of_caller(), thread = os_thread_id();
    pthread_mutex_lock(&loan_lock);
    if (!stack && backward_caller) {
        stack = loan.stack;
        thread = backward_caller;
    }
    pthread_mutex_unlock(&loan_lock);
    return (Notes){.stack = stack, .on_main = thread == (uint32_t)getpid(), .has_stack = true};
}

static bool is_download(const Queued *work) {
    return work->kind == WORK_COPY &&
           (work->route == ROUTE_PAGEABLE_DOWN || work->route == ROUTE_PINNED_DOWN);
}

static bool is_upload(const Queued *work) {
    return work->kind == WORK_COPY &&
           (work->route == ROUTE_PAGEABLE_UP || work->route == ROUTE_PINNED_UP);
}

static uint32_t borrow_line(const Queued *work) {
    pthread_mutex_lock(&loan_lock);
    bool may = loan.lenders && (!loan.only_to_downloads || is_download(work));
    uint32_t source = may ? loan.source : SOURCE_UNKNOWN;
    loan.was_used |= source != SOURCE_UNKNOWN;
    pthread_mutex_unlock(&loan_lock);
    return source;
}

static void note_contents(HeardCall *call, const DriverCall *asked, const Queued *work) {
    if (call->form == FORM_STREAM_WAIT || call->form == FORM_CONTEXT_WAIT)
        contents_note_wait(&call->notes, call->context,
                           call->form == FORM_STREAM_WAIT ? call->stream : 0, call->start_ns);
    contents_forget_download();
    if (!is_upload(work) && !is_download(work))
        return;
    call->notes.source = sources_find();
    HostCopy copy = {driver_call_host_bytes(asked, is_upload(work)),
                     work->size,
                     call->context,
                     asked->stream,
                     call->stream,
                     is_upload(work),
                     work->route == ROUTE_PINNED_UP || work->route == ROUTE_PINNED_DOWN,
                     work->route == ROUTE_PAGEABLE_DOWN || call->role == ROLE_COPY};
    contents_note_copy(&call->notes, &copy);
}

static bool makes_host_wait(Role role, const Queued *work) {
    if (!is_upload(work) && !is_download(work))
        return role == ROLE_WAIT || role == ROLE_FREE || (role == ROLE_COPY && !work->kind);
    return role == ROLE_COPY || work->route == ROUTE_PAGEABLE_DOWN ||
           (work->route == ROUTE_PAGEABLE_UP && work->size > LARGEST_QUEUED_UPLOAD);
}

SELDOM static void take(HeardCall *call, const DriverCall *asked, bool is_launch) {
    Role role = call->role;
    int64_t ns = call->end_ns - call->start_ns;
    Queued work = {call->form == FORM_OTHER ? 0 : call->work, call->route, .size = call->size};
    if (is_upload(&work) || is_download(&work) || role == ROLE_WAIT || role == ROLE_COPY)
        note_contents(call, asked, &work);
    fht_pauses_add(role == ROLE_LOAD || (is_launch && call->is_first_launch) ? PAUSE_COMPILE
                   : is_launch                                               ? PAUSE_LAUNCH
                   : role == ROLE_ALLOCATE || role == ROLE_FREE              ? PAUSE_ALLOCATION
                                                                             : PAUSE_GPU_WAIT,
                   ns);
    fht_pauses_add(PAUSE_HASHING, call->notes.hashing_ns);
    if (role != ROLE_LOAD)
        call->notes.source = call->notes.source ?: sources_find() ?: borrow_line(&work);
    if (makes_host_wait(role, &work))
        sources_count_wait(call->notes.source);
}

void notes_take(HeardCall *call, const DriverCall *asked) {
    bool is_launch = call->role == ROLE_LAUNCH || call->role == ROLE_GRAPH_LAUNCH;
    if (is_launch ? call->end_ns - call->start_ns > BLOCKED_LAUNCH_NS : call->role)
        take(call, asked, is_launch);
}

void notes_after_fork(void) {
    loan.lenders = 0;
    backward_caller = 0;
    notes_switch(false);
}
