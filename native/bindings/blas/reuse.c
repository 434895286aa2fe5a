#include "bindings/blas/reuse.h"

#include "base/text.h"

enum { SAMPLES = 8, SET_BITS = 6, WAYS = 2 };

/* Rows and columns, in eighths. Half are on the diagonal, which a triangular matrix has too. */
static const uint8_t places[SAMPLES][2] = {{0, 0}, {8, 8}, {3, 3}, {5, 5},
                                           {1, 7}, {7, 1}, {2, 4}, {6, 2}};

typedef struct {
    const void *start;
    uint64_t fingerprint;
} Sighting;

/* Another thread may be writing to a part that the routine does not read. */
__attribute__((no_sanitize("thread"))) static uint64_t
fingerprint_of(const Matrix *matrix, int64_t rows, int64_t columns, int size) {
    uint64_t fingerprint = rows * columns;
    for (int sample = 0; sample < SAMPLES; sample++) {
        int64_t row = (rows - 1) * places[sample][0] >> 3;
        int64_t column = (columns - 1) * places[sample][1] >> 3;
        const char *element = matrix->start + (column * matrix->stride + row) * size;
        uint32_t first, last;
        memcpy(&first, element, sizeof first);
        memcpy(&last, element + (size > 4 ? 4 : 0), sizeof last);
        fingerprint += ((uint64_t)last << 32 | first) * (2 * sample + HASH_MULTIPLIER) + last;
    }
    return fingerprint;
}

static bool was_seen(Sighting sighting) {
    static _Thread_local Sighting sets[1 << SET_BITS][WAYS];
    Sighting *set = sets[(uintptr_t)sighting.start * HASH_MULTIPLIER >> (64 - SET_BITS)];
    Sighting former = set[set[0].start != sighting.start];
    if (set[0].start != sighting.start)
        set[1] = set[0];
    set[0] = sighting;
    return former.start == sighting.start && former.fingerprint == sighting.fingerprint;
}

double reused_bytes(const Arguments *arguments, const Routine *routine) {
    const Shape *shape = &arguments->shape;
    for (const char *letter = routine->key; *letter; letter++)
        if (!size_named(shape, *letter) || arguments->has_zero_alpha)
            return 0; /* the routine reads no matrix, so there may be none */
    double bytes = 0;
    int size = arguments->element_bytes[0];
    for (int index = 0; index < 2 && arguments->matrices[index].start; index++) {
        const Matrix *matrix = &arguments->matrices[index];
        int64_t rows = size_named(shape, routine->inputs[2 * index + matrix->is_transposed]);
        int64_t columns = size_named(shape, routine->inputs[2 * index + !matrix->is_transposed]);
        if (matrix->stride >= rows &&
            was_seen((Sighting){matrix->start, fingerprint_of(matrix, rows, columns, size)}))
            bytes += (double)rows * columns * size;
    }
    return bytes;
}
