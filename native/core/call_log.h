/* Mode `exact`, as calls and bindings see it. Calls write to the region log, from which cupti/
 * works out later whose each kernel was. */
#pragma once
#include "core/call.h"
#include "cupti/attribution.h"

/* Whether calls are being logged. It changes under the host lock. */
extern atomic_bool call_log_on;

/* CUPTI's key for the span's stream, or 0 if it is not known. Call it without the host lock. */
uint64_t call_log_stream_of(const Span *span);

/* These need the host lock, and `call_log_on`. `cursor` is the calling thread's. -----------------
 */

/* The recording has changed: forget all open calls. */
void call_log_restart(const Cursor *cursor);

/* The call has just become the cursor's innermost. */
void call_log_open(Call *call, const Cursor *cursor, uint64_t stream);

/* A suspended call goes on, perhaps under another parent. */
void call_log_resume(Call *call);

/* This thread's innermost call changes. Either may be NULL. */
void call_log_move(const Call *from, const Call *to);

/* Unless it `counts`, the call leaves no figures. */
void call_log_close(const Call *call, const Cursor *cursor, bool counts, bool unclassified);

/* Call these without the host lock.
 * ------------------------------------------------------------------------- */

/* Whether calls are still being logged, although another client has taken CUPTI over. */
bool call_log_is_lost(void);

/* Stop logging after that. Returns true to just one caller. */
bool call_log_give_up(void);

/* Returns whether CUPTI had been in use. */
bool call_log_after_fork(void);

/* Only one thread at a time may load CUPTI, look for other clients, start or stop. */

/* Load CUPTI. Returns NULL, or why it cannot be used. */
EXPORTED const char *fht_cupti_load(const char *path);

/* Whether another client has subscribed to CUPTI and, if so, has given it a clock of its own. */
EXPORTED bool fht_cupti_has_other_client(bool *has_clock);

/* Returns 0 or CUPTI's error. The first start waits for the GPU. Unless `for_regions`, only the
 * totals are kept. */
EXPORTED int fht_cupti_start(bool for_regions, const Cursor *cursor);

/* Unless `at_once`, CUPTI goes on until the work launched so far has been attributed. */
EXPORTED void fht_cupti_stop(bool at_once, const Cursor *cursor);

EXPORTED bool fht_cupti_is_running(void);

/* Attribute the work that has finished. Returns the time before which all work has been. */
EXPORTED int64_t fht_cupti_poll(Totals *totals);

/* Between these two, work that torch's autograd threads launch belongs to the calling thread. Pass
 * the second what the first returned. */
EXPORTED uint64_t fht_cupti_begin_backward(void);
EXPORTED void fht_cupti_end_backward(uint64_t began);
