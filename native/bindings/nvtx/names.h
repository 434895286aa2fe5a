/* The names of NVTX ranges and domains. Each is kept once and for good, and its address is NVTX's
 * handle for it. No function here returns NULL. */
#pragma once
#include <wchar.h>

#include "base/text.h"

typedef struct Name {
    Text text;         /* a domain's is the module of its regions */
    int variants;      /* the names that are this one with numbers in place of each # */
    struct Name *next; /* in its hash bucket */
} Name;

/* The name of a range that has none, and of a range or a domain that there is no room for. */
extern const Name *const unnamed, *const other_names;
/* The second has the ranges that we export ourselves. */
extern const Name *const default_domain, *const own_domain;

/* Call it before any other use. */
void names_prepare(void);

/* `message` may be NULL. Past MOST_NUMBERED_NAMES that differ only in their numbers, the name has a
 * # for each number. */
const Name *name_of_range(const char *message);
const Name *name_of_domain(const char *name);

/* `otherwise`, unless the handle is one of ours. */
const Name *name_of_handle(const void *handle, const Name *otherwise);

/* name_of_range() or name_of_domain(), for a wide string. */
const Name *name_of_wide(const wchar_t *wide, const Name *(*name_of)(const char *));
