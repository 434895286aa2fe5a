/* Calls that stop and go on, as a generator's does at each `yield`. */
#pragma once
#include "core/call.h"

/* Stop the clocks of an open call and of those open inside it, and move `cursor` out of it.
 * `inside` keeps the place where the cursor was. Returns false if the call was not running. */
EXPORTED bool fht_call_suspend(Call *call, Cursor *cursor, Cursor *inside);

/* Start those clocks again, under the cursor's innermost call, and clear `inside`. The cursor moves
 * back in only if `moves`. */
EXPORTED void fht_call_resume(Call *call, Cursor *cursor, Cursor *inside, bool moves);
