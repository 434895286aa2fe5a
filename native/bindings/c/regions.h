/* Regions that are begun and ended by name: what C and Fortran have in common. A name or a key that
 * was not given has no bytes. */
#pragma once
#include "base/text.h"

#pragma GCC visibility push(default)
#include "include/fhelium_trace.h"
#pragma GCC visibility pop

/* `options` may be NULL. Its key is not used. */
void region_begin(Text name, Text key, const fhelium_options *options);
void region_end(const char *name, size_t size);

/* NULL if there is no name, or no room. */
fhelium_handle region_make_handle(Text name, Text key, const fhelium_options *options);
