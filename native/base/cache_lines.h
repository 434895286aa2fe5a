/* The recording thread and the resolver run on different cores. A cache line that one writes and
 * the other uses has to travel between them, which takes about 0.1 µs each time. */
#pragma once
#include <stddef.h>

enum { LINE_BYTES = 64 };

/* Keeps the fields before it and those after it on different lines. */
typedef char Padding[LINE_BYTES];

/* Starts to fetch lines that the other core has, ready to be written. */
static inline void claim_lines(const void *start, size_t bytes) {
    for (size_t offset = 0; offset < bytes + LINE_BYTES - 1; offset += LINE_BYTES) {
        const char *line = (const char *)start + (offset < bytes ? offset : bytes - 1);
#ifdef __x86_64__ /* there the builtin fetches for reading, unless the build names a processor */
        __asm__("prefetchw %0" : : "m"(*line));
#else
        __builtin_prefetch(line, 1);
#endif
    }
}
