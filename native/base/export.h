/* Marks what libfhelium_trace.so exports. Every other symbol is hidden.
 *
 * Names that start with fht_ are for the bindings, which are built together with the library. They
 * have a prefix only so that they cannot clash with a program's own symbols. */
#pragma once

#define EXPORTED __attribute__((visibility("default")))
