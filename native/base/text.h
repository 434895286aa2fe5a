/* Strings for region names and keys: UTF-8 that may hold any character, NUL and lone surrogates
 * included. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An odd number with no pattern in its bits, for multiplying a hash by. */
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15

typedef struct {
    const char *bytes; /* borrowed; NULL means no text at all, which differs from an empty text */
    size_t size;
    uint64_t hash;
} Text;

static inline Text text_of(const char *bytes, size_t size) {
    Text text = {bytes, size, 0};
    for (size_t index = 0; index < size; index++)
        text.hash = text.hash * 1000003 + (unsigned char)bytes[index];
    return text;
}

/* NULL gives no text. */
static inline Text text_of_string(const char *string) {
    return string ? text_of(string, strlen(string)) : (Text){0};
}

static inline bool text_equals(Text a, Text b) {
    if (!a.bytes || !b.bytes)
        return a.bytes == b.bytes;
    return a.hash == b.hash && a.size == b.size && !memcmp(a.bytes, b.bytes, a.size);
}

/* Copy the bytes to `*space`, and advance `*space` past them. */
Text text_copy(Text text, char **space);

/* Write a code point as UTF-8. Returns the number of bytes, at most 4. */
static inline int text_encode(uint32_t point, char *space) {
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *space++ = (more ? 0xff80 >> more : 0) | point >> 6 * more;
    for (int left = more; left--;)
        *space++ = 0x80 | (point >> 6 * left & 0x3f);
    return more + 1;
}

bool text_is_longer_than(Text text, size_t characters);

/* What `call` writes to `file`, as a string to be freed, or NULL. */
#define WRITTEN_TO(file, call)                                                                     \
    ({                                                                                             \
        char *written = NULL;                                                                      \
        size_t written_size;                                                                       \
        FILE *file = open_memstream(&written, &written_size);                                      \
        bool is_whole = file && (call, !ferror(file));                                             \
        if (file && (fclose(file) || !is_whole))                                                   \
            written = (free(written), NULL);                                                       \
        written;                                                                                   \
    })

/* Write a JSON string, or null. */
void text_write_json(FILE *file, Text text);
