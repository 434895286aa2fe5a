/* Reads this process's memory through the kernel. Another thread may be changing or freeing that
 * memory: the result can then be garbage or an error, but never a crash. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/export.h"

EXPORTED bool fht_peek(void *to, const void *from, size_t size);

/* As `*to = *from`. */
#define PEEK(to, from) fht_peek(to, from, sizeof *(to))
