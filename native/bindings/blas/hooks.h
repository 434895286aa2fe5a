/* Hooks BLAS, LAPACK and cuBLAS by pointing their callers' import slots at stubs. Each stub stands
 * for one function of one library, so a process may have several BLAS libraries. dlopen and dlsym
 * are hooked too, for those that are loaded later. Slots are never restored. */
#pragma once
#include "base/export.h"
#include "core/options.h"
#include "hooks/imports.h"

/* Record with the options of `model`, or stop if it is NULL. False if this processor has no stubs.
 */
EXPORTED bool fht_blas_switch(const Site *model);

/* These hooks follow the loader. Have them pass every import of every binary, now and later, to one
 * more function, as imports_visit() does. It records no BLAS call. Returns as above. */
bool hooks_also_replace(void *(*replace)(const Import *));
