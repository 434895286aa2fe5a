/* Quick calls: short calls from C and Fortran that have no device, and do without the host lock.
 *
 * Such a call takes only its region's lock, so threads on different regions do not meet. It counts
 * like any other call, but holds no reference, is not in the region log, and its thread reports its
 * running time later. A quick call that turns out long, or gets an ordinary call as a child, is
 * promoted to an ordinary one. A thread takes the ordinary way at least every EXPLAINED_CALL_NS. */
#pragma once
#include "core/call.h"

/* The calling thread's innermost call from C or Fortran is now this one, or NULL. */
void set_native_innermost(Call *call);

/* The call that a new one will be inside: the cursor's innermost, or a native call inside that one,
 * which is promoted. Needs the host lock. */
Call *innermost_of_thread(const Cursor *cursor);

/* Enter a region in `call`, which is memory from quick_call_new(). `interpreted` is the call of the
 * interpreter's cursor, or NULL. False if the ordinary way has to be taken. */
bool quick_call_enter(Call *call, const CallOptions *options, Call *interpreted);

/* Leave it. If this returns false, the call is still open and has been promoted. */
bool quick_call_exit(Call *call);

/* Memory for quick calls, one after the other. Once one of them is promoted, the core frees it. */
Call *quick_call_new(void);

/* This short, ordinary call is about to be left. Let the thread's next ones like it be quick. */
void quick_calls_allow(Call *call);

/* Promote all of the thread's quick calls. */
void quick_calls_promote(void);

/* The thread is ending, and has no open call. */
void quick_calls_end_thread(void);
