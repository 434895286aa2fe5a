/* Times Python functions in place, as the callbacks of sys.monitoring. */
#pragma once
#include "bindings/python/compat.h"

/* Add the callbacks, and the types of timers.h. */
int monitoring_add(PyObject *module);

/* Some versions of CPython close a generator without an event. End the calls of those. */
void monitoring_end_closed_generators(void);
