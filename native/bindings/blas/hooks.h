/* Hooks BLAS, LAPACK and cuBLAS by pointing their callers' import slots at stubs. Each stub stands
 * for one function of one library, so a process may have several BLAS libraries. dlopen and dlsym
 * are hooked too, for those that are loaded later. Slots are never restored. */
#pragma once
#include "base/export.h"
#include "core/options.h"

/* Record with the options of `model`, or stop if it is NULL. False if this processor has no stubs.
 */
EXPORTED bool fht_blas_switch(const Site *model);
