/* Warnings for programs that have no Python interpreter to issue them. */
#pragma once

/* Write one line to stderr. It changes neither errno nor the state of the program's streams. */
__attribute__((format(printf, 1, 2))) void print_warning(const char *format, ...);
