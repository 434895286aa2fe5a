/* Recognises a thread that waits for the GPU by asking again and again whether it has finished. */
#pragma once
#include "cupti/records.h"

/* Call it as cuEventQuery or cuStreamQuery returns. If that ends a wait, returns when the wait
 * began, and otherwise 0. */
int64_t polling_note(const CallbackData *data);

/* The calling thread has done something else, so it is not waiting. */
void polling_interrupt(void);
