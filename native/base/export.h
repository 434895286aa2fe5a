/* EXPORTED marks what libfhelium_trace.so exports. Every other symbol is hidden.
 *
 * Names that start with fht_ are for the bindings, which are built together with the library. They
 * have a prefix only so that they cannot clash with a program's own symbols. */
#pragma once

#define EXPORTED __attribute__((visibility("default")))

/* Between two launches a program empties the processor's first caches, so our code costs by the
 * bytes and pages that it spans. EACH_LAUNCH gathers a function and all that it calls in one place,
 * but for what is marked SELDOM or lies behind a condition that is RARELY true. */
#define EACH_LAUNCH __attribute__((hot, flatten))
#define SELDOM __attribute__((cold, noinline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
