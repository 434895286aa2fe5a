#include "core/launchers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/environment.h"

/* The value of the first variable that `*names` lists, which then moves on to the next. */
static const char *next_value(const char **names) {
    char name[64];
    size_t size = strcspn(*names, " ");
    snprintf(name, sizeof name, "%.*s", (int)size, *names);
    *names += size + ((*names)[size] == ' ');
    return getenv(name) ?: "";
}

static long number_in(const char *text) {
    char *end;
    long number = strtol(text, &end, 10);
    return end == text || end[strspn(end, " \t\n")] || number < 0 ? -1 : number;
}

/* zlib's CRC-32, of the text with its NUL. */
static uint32_t add_to_mark(uint32_t mark, const char *text) {
    mark = ~mark;
    do {
        mark ^= (unsigned char)*text;
        for (int bit = 0; bit < 8; bit++)
            mark = mark >> 1 ^ (mark & 1 ? 0xedb88320 : 0);
    } while (*text++);
    return ~mark;
}

Launcher launcher_from_environment(void) {
    Launcher alone = {-1};
    for (size_t index = 0; index < sizeof LAUNCHERS / sizeof *LAUNCHERS; index++) {
        const char *names = LAUNCHERS[index];
        long rank = number_in(next_value(&names));
        const char *size = next_value(&names);
        alone.rank = alone.rank < 0 ? rank : alone.rank;
        if (rank < 0 || number_in(size) < 2)
            continue;
        uint32_t mark = add_to_mark(0, size);
        while (*names)
            mark = add_to_mark(mark, next_value(&names));
        return (Launcher){rank, true, mark};
    }
    return alone;
}
