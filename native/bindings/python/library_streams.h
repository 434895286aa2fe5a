/* Asks the program's array libraries for their current stream. recording/integrations/ finds them.
 */
#pragma once
#include "bindings/python/callbacks.h"

/* If a library has made a stream current on the span's device, give the span that stream, and set
 * `*owner` to an object that keeps it alive. Returns -1 as in callbacks.h. */
int library_streams_apply(Span *span, PyObject **owner);

/* Look for the libraries again at the next call. */
void library_streams_forget(void);
