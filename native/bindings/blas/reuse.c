#include "bindings/blas/reuse.h"

#include "base/numbers.h"
#include "base/text.h"

enum { SET_BITS = 6, WAYS = 2 };

typedef struct {
    const void *start;
    uint64_t fingerprint;
} Sighting;

/* From the first, middle and last of its rows and columns. Another thread may be writing to a part
 * that the routine does not read. */
__attribute__((no_sanitize("thread", "alignment"))) static uint64_t
fingerprint_of(const Matrix *matrix, int64_t rows, int64_t columns, int size) {
    int64_t down[] = {0, rows / 2, rows - 1}, across[] = {0, columns / 2, columns - 1};
    uint64_t fingerprint = rows * columns;
    for (int column = 0; column < 3; column++)
        for (int row = 0; row < 3; row++) {
            int64_t index = across[column] * matrix->stride + down[row];
            const char *element = matrix->start + index * size;
            fingerprint = 31 * fingerprint +
                          (size == 4 ? *(const uint32_t *)element : *(const uint64_t *)element);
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

Operands operands_of(const Arguments *arguments, const Routine *routine) {
    Operands operands = {.adds_to_result = arguments->adds_to_result};
    const Shape *shape = &arguments->shape;
    for (const char *letter = routine->key; *letter; letter++)
        if (!size_named(shape, *letter) || arguments->has_zero_alpha)
            return operands; /* the routine reads no matrix, so there may be none */
    const Matrix *matrices = arguments->matrices;
    int size = arguments->element_bytes[0],
        count = matrices[1].start && matrices[1].start != matrices[0].start ? 2 : 1;
    double largest = 0, largest_reused = 0;
    for (int index = 0; index < count && matrices[index].start; index++) {
        const Matrix *matrix = &matrices[index];
        int64_t rows = size_named(shape, routine->inputs[2 * index + matrix->is_transposed]);
        int64_t columns = size_named(shape, routine->inputs[2 * index + !matrix->is_transposed]);
        double bytes = (double)rows * columns * size;
        largest = most(largest, bytes);
        if (matrix->stride >= rows &&
            was_seen((Sighting){matrix->start, fingerprint_of(matrix, rows, columns, size)}))
            largest_reused = most(largest_reused, bytes);
    }
    operands.reuses_matrix = largest_reused > 0 && largest_reused == largest;
    return operands;
}
