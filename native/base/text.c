#include "base/text.h"

Text text_copy(Text text, char **space) {
    if (text.bytes) {
        text.bytes = memcpy(*space, text.bytes, text.size);
        *space += text.size;
    }
    return text;
}

bool text_is_longer_than(Text text, size_t characters) {
    if (text.size > 4 * characters)
        return true;
    size_t count = 0;
    for (size_t index = 0; index < text.size; index++)
        count += (text.bytes[index] & 0xc0) != 0x80;
    return count > characters;
}

/* A lone surrogate is escaped, because it is not valid in UTF-8. */
void text_write_json(FILE *file, Text text) {
    if (!text.bytes) {
        fputs("null", file);
        return;
    }
    fputc('"', file);
    const unsigned char *at = (const unsigned char *)text.bytes;
    for (const unsigned char *end = at + text.size; at < end; at++) {
        if (end - at >= 3 && at[0] == 0xed && (at[1] & 0xe0) == 0xa0 && (at[2] & 0xc0) == 0x80) {
            fprintf(file, "\\u%04x", 0xd000 | (at[1] & 0x3f) << 6 | (at[2] & 0x3f));
            at += 2;
        } else if (*at < ' ' || *at == '"' || *at == '\\') {
            fprintf(file, "\\u%04x", *at);
        } else {
            fputc(*at, file);
        }
    }
    fputc('"', file);
}
