/* Tells whether a call reads a matrix that its thread has lately read before, unchanged. It goes by
 * the address, the size and nine elements, so it misses a change to only a few of them. */
#pragma once
#include "bindings/blas/arguments.h"

/* The size of such matrices among the call's inputs. The arguments must be valid. */
double reused_bytes(const Arguments *arguments, const Routine *routine);
