/* Regions for programs that have no Python interpreter. Link with libfhelium_trace.so.
 *
 * The first call reads the FHELIUM_TRACE_* variables and opens a live store in the output
 * directory, where `fhelium-trace report` finds it. Both functions are thread-safe, but must not be
 * called from a signal handler. A mistake gives one warning on stderr, and the program goes on.
 *
 * This header is not installed with the package, and may still change. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Enter a region, inside the innermost one that this thread has begun. `name` is copied. */
void fhelium_begin(const char *name);

/* Leave the innermost region that this thread has begun, which must have this name. */
void fhelium_end(const char *name);

#ifdef __cplusplus
}
#endif
