#include "bindings/blas/arguments.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CBLAS_ROW_MAJOR = 101, CBLAS_NO_TRANSPOSE = 111, CBLAS_CONJUGATE_ONLY = 114 };
enum { CBLAS_LEFT = 141 };

/* A plain name does not tell how wide its integers are. On a little-endian machine, the first 32
 * bits are right for both widths. */
static int64_t integer(const Symbol *symbol, uintptr_t word) {
    if (symbol->convention != CALLED_FORTRAN)
        return symbol->has_wide_sizes ? (int64_t)word : (int32_t)word;
    return symbol->has_wide_sizes ? *(const int64_t *)word : *(const int32_t *)word;
}

/* In upper case. Of CBLAS's numbers, only those that change a shape get their own letter. */
static char option(const Symbol *symbol, uintptr_t word, Arguments *arguments) {
    int number = word;
    if (symbol->convention == CALLED_CBLAS)
        return number == CBLAS_NO_TRANSPOSE || number == CBLAS_CONJUGATE_ONLY ? 'N'
               : number == CBLAS_LEFT                                         ? 'L'
                                                                              : 'T';
    char letter = (symbol->convention == CALLED_FORTRAN ? *(const char *)word : number) & ~0x20;
    arguments->is_invalid |= letter < 'A' || letter > 'Z';
    return letter;
}

/* By its bits: comparing a NaN could raise a floating-point exception. */
static bool is_zero(const void *scalar, char type, bool is_real) {
    uint32_t singles[2] = {0};
    uint64_t doubles[2] = {0};
    for (int part = 0; part < 1 + !is_real; part++)
        if (type == 's' || type == 'c')
            memcpy(singles + part, (const float *)scalar + part, sizeof *singles);
        else
            memcpy(doubles + part, (const double *)scalar + part, sizeof *doubles);
    return !((singles[0] | singles[1]) << 1) && !((doubles[0] | doubles[1]) << 1);
}

void arguments_set_cuda_type(Arguments *arguments, int operand, int type) {
    /* By cudaDataType, as in library_types.h. */
    static const double sizes[] = {4, 8,   2, 1, 8, 16, 4, 2, 1,  2, 4,  8, 4, 8, 2,    4,    0.5,
                                   1, 0.5, 1, 2, 4, 2,  4, 8, 16, 8, 16, 1, 1, 1, 0.75, 0.75, 0.5};
    arguments->element_bytes[operand] =
        (unsigned)type < sizeof sizes / sizeof *sizes ? sizes[type] : 0;
    arguments->is_complex = type >= 4 && type <= 7;
}

static void set_type(Arguments *arguments, char type) {
    double size = type == 'h' ? 2 : type == 's' ? 4 : type == 'z' ? 16 : 8;
    arguments->element_bytes[0] = arguments->element_bytes[1] = arguments->element_bytes[2] = size;
    arguments->is_complex = type == 'c' || type == 'z';
}

void arguments_read(Arguments *arguments, const Symbol *symbol, const StubCall *call) {
    *arguments = (Arguments){.shape.batch = 1};
    set_type(arguments, symbol->type);
    Shape *shape = &arguments->shape;
    Matrix *a = arguments->matrices, *b = a + 1;
    bool has_layout = symbol->convention == CALLED_CBLAS || symbol->convention == CALLED_LAPACKE;
    bool swaps = false;
    char side = 0;
    int index = has_layout, floats = 0;
    a->is_transposed = b->is_transposed = has_layout && (int)call->registers[0] == CBLAS_ROW_MAJOR;
    for (const char *letter = symbol->routine->arguments; *letter; letter++) {
        uintptr_t word = stub_argument(call, index++);
        switch (*letter) {
        case 'm':
            shape->m = integer(symbol, word);
            break;
        case 'N':
            shape->m = shape->n = integer(symbol, word);
            break;
        case 'n':
            shape->n = integer(symbol, word);
            break;
        case 'k':
            shape->k = integer(symbol, word);
            break;
        case 'g':
            shape->batch = integer(symbol, word);
            break;
        case 'w':
            arguments->is_query = !has_layout && integer(symbol, word) == -1;
            break;
        case 't':
        case 'u':
        case 'T':
        case 'v': {
            bool transposes = option(symbol, word, arguments) != 'N';
            a->is_transposed ^= transposes && *letter != 'u';
            b->is_transposed ^= transposes && (*letter == 'u' || *letter == 'T');
            swaps = transposes && *letter == 'v';
            break;
        }
        case 's':
            side = option(symbol, word, arguments);
            break;
        case 'j':
            shape->has_vectors |= option(symbol, word, arguments) != 'N';
            break;
        case 'c':
            option(symbol, word, arguments);
            break;
        case 'A':
        case 'B':
            (*letter == 'A' ? a : b)->start = (const char *)word;
            (*letter == 'A' ? a : b)->stride = integer(symbol, stub_argument(call, index));
            break;
        case 'a':
        case 'r':
        case 'b':
        case 'q': {
            bool is_real = !arguments->is_complex || *letter == 'r' || *letter == 'q';
            bool is_by_value = is_real && has_layout;
            index -= is_by_value;
            bool zero =
                is_zero(is_by_value ? (const void *)&call->floats[floats++] : (const void *)word,
                        symbol->type, is_real);
            if (*letter == 'a' || *letter == 'r')
                arguments->has_zero_alpha = zero;
            else
                arguments->adds_to_result = !zero;
            break;
        }
        case 'x':
        case 'y':
        case 'z':
            arguments_set_cuda_type(arguments, *letter - 'x', word);
        }
    }
    if (side)
        shape->k = side == 'L' ? shape->m : shape->n;
    if (swaps)
        *shape = (Shape){shape->n, shape->m, .batch = 1};
    arguments->is_invalid |= (shape->m | shape->n | shape->k | shape->batch) < 0;
}

static bool is_mapped(uintptr_t address) {
    return msync((void *)(address & -(uintptr_t)getpagesize()), 1, MS_ASYNC) == 0;
}

bool arguments_are_readable(const Symbol *symbol, const StubCall *call) {
    const char *letters = symbol->routine->arguments;
    for (int index = 0; symbol->convention == CALLED_FORTRAN && letters[index]; index++) {
        bool is_matrix = letters[index] == 'A' || letters[index] == 'B';
        if (letters[index] != '.' && !is_mapped(stub_argument(call, index + is_matrix)))
            return false;
    }
    return true;
}

double arguments_flops(const Arguments *arguments, const Routine *routine) {
    const Shape *shape = &arguments->shape;
    if (!routine->flops)
        return -1;
    return routine->flops(shape->m, shape->n, shape->k) * shape->batch *
           (arguments->is_complex ? 4 : 1);
}

static double elements(const Shape *shape, const char *letters) {
    return (double)size_named(shape, letters[0]) * size_named(shape, letters[1]);
}

double arguments_bytes(const Arguments *arguments, const Routine *routine) {
    const Shape *shape = &arguments->shape;
    const double *sizes = arguments->element_bytes;
    double bytes = elements(shape, routine->inputs) * sizes[0] +
                   (routine->inputs[2] ? elements(shape, routine->inputs + 2) * sizes[1] : 0) +
                   elements(shape, routine->result) * sizes[2] * (1 + arguments->adds_to_result);
    return sizes[0] && sizes[1] && sizes[2] ? bytes * shape->batch : -1;
}
