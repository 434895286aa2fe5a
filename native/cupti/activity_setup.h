/* How mode `exact` sets CUPTI's activity records up. These functions need the lock in control.c. */
#pragma once
#include "cupti/library.h"
#include "listener/functions.h"

/* Start recording into these buffers, on the recorder's clock. Returns 0 or CUPTI's error. */
int cupti_start(BufferRequest request, BufferReturn complete);

/* Take correlation ids from CUPTI's activity records instead of its callbacks, from here on and
 * after any later start. */
void cupti_record_calls(void);
extern bool cupti_records_calls;

/* Have CUPTI make a record of each existing context or device: `kind` is RECORD_CONTEXT or
 * RECORD_DEVICE. */
void cupti_send_canary(int kind);

/* Stop recording, take back all buffers, and leave CUPTI as the next client expects it. CUPTI is
 * never finalised, because that breaks existing CUDA graphs. */
void cupti_stop(void);

/* For tests: forget what cupti_record_calls() decided. */
void cupti_forget_setup(void);

Role cupti_role(const ApiRecord *record);
