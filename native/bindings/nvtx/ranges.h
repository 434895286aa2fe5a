/* Makes calls of NVTX ranges. `caller` is the address that NVTX's function returns to.
 *
 * A range that Python code makes is the interpreter's call, like that of a `with` block. Any other
 * is a loose call (core/native_calls.h). Both kinds may end in any order, and on any thread. */
#pragma once
#include "bindings/nvtx/names.h"
#include "core/options.h"

/* New ranges get the options of `model`. With NULL they are not recorded. */
void ranges_configure(const Site *model);

/* Both return the range's level in its domain on this thread, from 0, or -1 if there is none. */
int range_push(const Name *domain, const Name *name, const void *caller);
int range_pop(const Name *domain, const void *caller);

/* An id is never 0, and never used again. One that is not open is ignored. */
uint64_t range_start(const Name *domain, const Name *name, const void *caller);
void range_end(uint64_t id, const void *caller);
