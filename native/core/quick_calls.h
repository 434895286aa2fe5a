/* Quick calls: short calls from C and Fortran that have no device, and do without the host lock.
 *
 * Such a call takes only its region's lock, so threads on different regions do not meet. It counts
 * like any other call, but holds no reference, is not in the region log, and its thread reports its
 * running time later. A quick call that turns out long, or gets an ordinary call as a child, is
 * promoted to an ordinary one. A thread takes the ordinary way at least every EXPLAINED_CALL_NS. */
#pragma once
#include "core/call.h"

typedef struct {
    Call *innermost; /* its innermost call from C or Fortran, or NULL. The caller keeps this true */
    /* The rest is quick_calls.c's. */
    Cursor loose; /* at its latest loose call that may still be open */
    const ThreadPauses *pauses;
    uint64_t number;      /* this_thread() */
    Recording *recording; /* holds a reference; the rest is of this recording */
    int place;            /* in its `quick_threads` */
    Call *parent;         /* holds a reference: an interpreter's call around quick ones */
    int64_t unreported_ns, exited_ns; /* of its quick calls at the top level */
    struct KnownRegion *known;
} QuickThread;

/* The calling thread's. Keep it: in a shared library, finding thread-local data takes a call. */
QuickThread *quick_thread(void);

/* The call that a new one will be inside: the cursor's innermost, or a native call inside that one,
 * which is promoted. Needs the host lock. */
Call *innermost_of_thread(const Cursor *cursor);

/* The thread has entered this loose call. It makes no quick calls inside it. */
void quick_calls_add_loose(Call *call);

/* Enter a region in `call`, which is memory from quick_call_new(). `interpreted` is the call of the
 * interpreter's cursor, or NULL. False if the ordinary way has to be taken. */
bool quick_call_enter(QuickThread *thread, Call *call, const CallOptions *options,
                      Call *interpreted);

/* Leave it. If this returns false, the call is still open and has been promoted. */
bool quick_call_exit(QuickThread *thread, Call *call);

/* Memory for quick calls, one after the other. Once one of them is promoted, the core frees it. */
Call *quick_call_new(void);

/* This short, ordinary call is about to be left. Let the thread's next ones like it be quick. */
void quick_calls_allow(Call *call);

/* Promote all of the thread's quick calls. */
void quick_calls_promote(void);

/* The thread is ending, and has no open call. */
void quick_calls_end_thread(void);
