/* The C API as Fortran's external procedures, for which fhelium_trace.f90 has the interfaces.
 *
 * Arguments come by reference, and an absent optional one is NULL. Each string's length follows at
 * the end. Older compilers pass it as an int, so only those bits are read. */
#include "base/export.h"
#include "bindings/c/regions.h"

/* Fortran pads a string with blanks, and some callers end theirs with a NUL. */
static size_t trimmed_size(const char *string, int length) {
    size_t size = string && length > 0 ? strnlen(string, length) : 0;
    while (size && string[size - 1] == ' ')
        size--;
    return size;
}

static Text trimmed(const char *string, int length) {
    return string ? text_of(string, trimmed_size(string, length)) : (Text){0};
}

static fhelium_options options_of(const double *flops, const double *bytes, void *const *stream,
                                  const char *host_only) {
    return (fhelium_options){.flops = flops ? *flops : 0,
                             .bytes = bytes ? *bytes : 0,
                             .stream = stream ? *stream : NULL,
                             .host_only = host_only && *host_only};
}

EXPORTED void fhelium_begin_(const char *name, int length) {
    region_begin(trimmed(name, length), (Text){0}, NULL);
}

EXPORTED void fhelium_end_(const char *name, int length) {
    region_end(name, trimmed_size(name, length));
}

EXPORTED void fhelium_begin_with_(const char *name, const char *key, const double *flops,
                                  const double *bytes, void *const *stream, const char *host_only,
                                  int length, int key_length) {
    fhelium_options options = options_of(flops, bytes, stream, host_only);
    region_begin(trimmed(name, length), trimmed(key, key_length), &options);
}

EXPORTED fhelium_handle fhelium_make_handle_(const char *name, const char *key, const double *flops,
                                             const double *bytes, void *const *stream,
                                             const char *host_only, int length, int key_length) {
    fhelium_options options = options_of(flops, bytes, stream, host_only);
    return region_make_handle(trimmed(name, length), trimmed(key, key_length), &options);
}

EXPORTED void fhelium_enter_(const fhelium_handle *handle) {
    fhelium_enter(*handle);
}

EXPORTED void fhelium_leave_(const fhelium_handle *handle) {
    fhelium_leave(*handle);
}
