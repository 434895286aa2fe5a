/* Warnings for programs that have no Python interpreter to issue them. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>

/* Write one line to stderr. It changes neither errno nor the state of the program's streams. */
__attribute__((format(printf, 1, 2))) void print_warning(const char *format, ...);

#define WARN_ONCE(...)                                                                             \
    do {                                                                                           \
        static atomic_bool given;                                                                  \
        if (!atomic_exchange(&given, true))                                                        \
            print_warning(__VA_ARGS__);                                                            \
    } while (0)
