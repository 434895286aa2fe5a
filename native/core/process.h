/* Gives a process with no interpreter its settings, its store file and its record in that file. */
#pragma once
#include "core/call.h"

/* Whether calls can be recorded now. The first call reads the settings, and any call opens a
 * recording if there is none. `cursor` is the calling thread's. */
bool process_prepare(const Cursor *cursor);

/* Print the notices that are due. `device` is that of a call being entered, or NULL. */
void process_report_notices(const Device *device);

/* An interpreter takes over the settings, the store's file, the notices and the exit. From now on a
 * recording that is opened here stays in memory until the interpreter adopts it. */
EXPORTED void fht_process_hand_over(void);
