/* Tells whether a call reads a matrix that its thread has lately read before, unchanged. It goes by
 * the address, the size and nine elements, so it misses a change to only a few of them. */
#pragma once
#include "bindings/blas/arguments.h"
#include "core/options.h"

/* Only the largest input counts as reused. The arguments must be valid. */
Operands operands_of(const Arguments *arguments, const Routine *routine);
