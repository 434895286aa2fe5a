/* What only cuBLAS can tell of its calls: a handle's stream, and the sizes in Lt's descriptors. */
#pragma once
#include "bindings/blas/arguments.h"
#include "cuda/driver.h"

/* The function that answers for this routine, from the library that `target` is in, or NULL. */
void *cublas_find_getter(const Symbol *symbol, const void *target);

/* Complete the arguments, and return the call's stream. */
CUstream cublas_read(Arguments *arguments, const Symbol *symbol, void *getter,
                     const StubCall *call);
