/* The routines that are hooked, and the names under which libraries export them. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* `arguments` has a letter for each argument, in Fortran's order, as far as they matter:
 *
 *   m n k   a size; N is both m and n          A B   a matrix, before its leading dimension
 *   g       the number of matrices in a batch  a b   alpha and beta; r and q are their real forms
 *   t u     A, or B, is transposed; T is both  v     as t, but it also swaps m and n
 *   s       the side, which makes k m or n     j     whether vectors are wanted
 *   c       any other option letter            w     a workspace's size
 *   x y z   the CUDA type of A, B and C        3     that many other arguments
 *
 * The other texts spell sizes with m, n, k and 1. */
typedef struct {
    const char *name, *types;
    const char *arguments;
    const char *key;
    const char *inputs; /* rows and columns of A, as the product uses it, and then of B */
    const char *result;
    double (*flops)(double m, double n, double k); /* for real numbers; NULL if it iterates */
} Routine;

typedef enum { CALLED_FORTRAN, CALLED_CBLAS, CALLED_LAPACKE, CALLED_CUBLAS } Convention;

enum { NAME_ROOM = 40 };

/* One exported name. */
typedef struct {
    const Routine *routine;
    Convention convention;
    char type;            /* s, d, c, z or h; '-' if the arguments say */
    bool has_wide_sizes;  /* the name says that integers have 64 bits */
    char name[NAME_ROOM]; /* the region's */
} Symbol;

/* False if `name` is no routine of ours. */
bool symbol_parse(const char *name, Symbol *symbol);
