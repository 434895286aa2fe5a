/* Finds and rewrites the places where loaded binaries keep the addresses of imported functions. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    void **slot;
    const char *name, *version; /* they last while the binary is loaded; the second may be NULL */
    const char *binary;         /* the path of the one that imports it */
    uintptr_t base;             /* and where that is loaded */
    bool is_lazy;               /* the slot still leads to the loader's resolver */
    bool is_data;               /* it is a variable, which the program may have changed */
} Import;

/* Call `replace` for each import of the binaries that are new since the last visit. Unless it
 * returns NULL, the result is written to the slot. Returns whether there was anything to visit.
 * Every call must give the same function. */
bool imports_visit(void *(*replace)(const Import *import));

/* The same for the binaries whose paths match the pattern, new or not, and with any function. */
void imports_visit_some(const char *pattern, void *(*replace)(const Import *import));
