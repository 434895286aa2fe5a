/* Modes `auto` and `exact`, as calls see them. Calls write to the region log, from which
 * attribution works out later whose each kernel was. */
#pragma once
#include "core/call.h"

/* Whether calls are being logged. It changes under the host lock. */
extern atomic_bool call_log_on;

/* Whether the logging will begin when CUDA starts. Calls that are entered until then are kept in a
 * list, so that those still running can be logged after all. */
extern atomic_bool call_log_awaits_cuda;

/* The source's key for the span's stream, or 0 if it is not known. Call it without the host lock.
 */
uint64_t call_log_stream_of(const Span *span);

/* These need the host lock. `cursor` is the calling thread's. --------------------------------- */

/* Whether to read the thread's CPU time at both ends of this new call. */
bool call_log_wants_cpu_time(const Call *call);

/* While `call_log_awaits_cuda`: the call has been opened. */
void call_log_add_early(Call *call);

/* The call has an `early_thread`, and is being closed. */
void call_log_remove_early(Call *call);

/* These also need `call_log_on`. -------------------------------------------------------------- */

/* The recording has changed: forget all open calls. */
void call_log_restart(const Cursor *cursor);

/* The call has just become the cursor's innermost. */
void call_log_open(Call *call, const Cursor *cursor, uint64_t stream);

/* A suspended call goes on, perhaps under another parent. */
void call_log_resume(Call *call);

/* This thread's innermost call changes. Either may be NULL. */
void call_log_move(const Call *from, const Call *to, int64_t now);

/* Whether the ending call may have launched work that its device span has to follow. */
bool call_log_may_widen(const Call *call);

typedef struct {
    bool counts; /* or else the call leaves no figures */
    bool unclassified;
    int64_t at_ns;
    struct Widening *widening;
} LoggedExit;

void call_log_close(const Call *call, const Cursor *cursor, LoggedExit exit);

/* Call these without the host lock. ----------------------------------------------------------- */

/* Start or stop logging. Calls that are already open stay unseen. */
void call_log_switch(bool on, const Cursor *cursor);

/* CUDA is starting: start logging, with the early calls that are still running. */
void call_log_begin_with_cuda(void);

/* Whether calls are still being logged, although their source has been lost. */
bool call_log_is_lost(void);

/* Stop logging after that. Returns true to just one caller. */
bool call_log_give_up(void);

/* Between these two, work that torch's autograd threads launch belongs to the calling thread. Pass
 * the second what the first returned. */
EXPORTED uint64_t fht_begin_backward(void);
EXPORTED void fht_end_backward(uint64_t began);

/* Between these two, the thread is in a library function that may wait for the GPU without calling
 * CUDA, and have another thread download the result. */
typedef struct {
    uint32_t source; /* 0 if CUDA's calls are not being heard */
    int64_t start_ns;
} LibraryWait;

EXPORTED LibraryWait fht_library_wait_begin(void);
EXPORTED void fht_library_wait_end(LibraryWait wait);
