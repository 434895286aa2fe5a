/* Counts the outermost calls of the routines in ROUTINES, when it is preloaded. At exit, it writes
 * the counts to the file that BLAS_COUNTS names. It shares nothing with the recorder. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define FOUR(kind, x) kind x##0, kind x##1, kind x##2, kind x##3
#define WORDS(kind) FOUR(kind, a), FOUR(kind, b), FOUR(kind, c), FOUR(kind, d), FOUR(kind, e)

static int depth;

#define ROUTINE(name)                                                                              \
    static long name##_count;                                                                      \
    void name##_(WORDS(void *)) {                                                                  \
        static void (*real)(WORDS(void *));                                                        \
        real = real ?: dlsym(RTLD_NEXT, #name "_");                                                \
        name##_count += depth++ == 0;                                                              \
        real(WORDS());                                                                             \
        depth--;                                                                                   \
    }
ROUTINES
#undef ROUTINE

__attribute__((destructor)) static void write_counts(void) {
    FILE *file = fopen(getenv("BLAS_COUNTS"), "w");
#define ROUTINE(name) fprintf(file, #name " %ld\n", name##_count);
    ROUTINES
    fclose(file);
}
