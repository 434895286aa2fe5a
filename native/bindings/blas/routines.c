#include "bindings/blas/routines.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

/* Multiplications and additions, as LAPACK Working Note 41 counts them. For factorisations, these
 * are its leading terms. */

static double product(double m, double n, double k) {
    return 2 * m * n * k;
}

static double half_product(double m, double n, double k) {
    return n * (n + 1) * k;
}

static double triangular(double m, double n, double k) {
    return m * n * k;
}

static double matrix_vector(double m, double n, double k) {
    return 2 * m * n;
}

static double lu(double m, double n, double k) {
    return least(m, n) * least(m, n) * (most(m, n) - least(m, n) / 3);
}

static double lu_and_solve(double m, double n, double k) {
    return lu(m, n, k) + product(m, n, k);
}

static double lu_inverse(double m, double n, double k) {
    return 2 * lu(m, n, k);
}

static double cholesky(double m, double n, double k) {
    return n * n * n / 3;
}

static double cholesky_and_solve(double m, double n, double k) {
    return cholesky(m, n, k) + product(m, n, k);
}

static double qr(double m, double n, double k) {
    return 2 * lu(m, n, k);
}

static double q_of_qr(double m, double n, double k) {
    return most(0, 4 * m * n * k - 2 * (m + n) * k * k + 4 * k * k * k / 3);
}

static double least_squares(double m, double n, double k) {
    return qr(m, n, k) + least(m, n) * k * (4 * most(m, n) - least(m, n));
}

static const Routine routines[] = {
    {"gemm", "sdcz", "tumnkaA1B1b", "mnk", "mkkn", "mn", product},
    {"gemm3m", "cz", "tumnkaA1B1b", "mnk", "mkkn", "mn", product},
    {"gemmt", "sdcz", "ctuNkaA1B1b", "mnk", "mkkn", "mn", half_product},
    {"gemmtr", "sdcz", "ctuNkaA1B1b", "mnk", "mkkn", "mn", half_product},
    {"symm", "sdcz", "scmnaA1B1b", "mnk", "kkmn", "mn", product},
    {"hemm", "cz", "scmnaA1B1b", "mnk", "kkmn", "mn", product},
    {"syrk", "sdcz", "cTNkaA1b", "mnk", "nk", "nn", half_product},
    {"herk", "cz", "cTNkrA1q", "mnk", "nk", "nn", half_product},
    {"syr2k", "sdcz", "cTNkaA1B1b", "mnk", "nknk", "nn", product},
    {"her2k", "cz", "cTNkaA1B1q", "mnk", "nknk", "nn", product},
    {"trmm", "sdcz", "scccmnaA1B", "mnk", "kkmn", "mn", triangular},
    {"trsm", "sdcz", "scccmnaA1B", "mnk", "kkmn", "mn", triangular},
    {"gemv", "sdcz", "vmnaA3b", "mn", "mnn1", "m1", matrix_vector},
    {"getrf", "sdcz", "mnA", "mn", "mn", "mn", lu},
    {"getrs", "sdcz", "cNkA", "nk", "nnnk", "nk", product},
    {"gesv", "sdcz", "NkA", "nk", "nnnk", "nk", lu_and_solve},
    {"getri", "sdcz", "NA3w", "nn", "nn", "nn", lu_inverse},
    {"potrf", "sdcz", "cNA", "nn", "nn", "nn", cholesky},
    {"potrs", "sdcz", "cNkA", "nk", "nnnk", "nk", product},
    {"posv", "sdcz", "cNkA", "nk", "nnnk", "nk", cholesky_and_solve},
    {"potri", "sdcz", "cNA", "nn", "nn", "nn", lu},
    {"sytrf", "sdcz", "cNA3w", "nn", "nn", "nn", cholesky},
    {"hetrf", "cz", "cNA3w", "nn", "nn", "nn", cholesky},
    {"sytrs", "sdcz", "cNkA", "nk", "nnnk", "nk", product},
    {"hetrs", "cz", "cNkA", "nk", "nnnk", "nk", product},
    {"sysv", "sdcz", "cNkA5w", "nk", "nnnk", "nk", cholesky_and_solve},
    {"hesv", "cz", "cNkA5w", "nk", "nnnk", "nk", cholesky_and_solve},
    {"trtrs", "sdcz", "cccNkA", "nk", "nnnk", "nk", triangular},
    {"trtri", "sdcz", "ccNA", "nn", "nn", "nn", cholesky},
    {"geqrf", "sdcz", "mnA3w", "mn", "mn", "mn", qr},
    {"geqp3", "sdcz", "mnA4w", "mn", "mn", "mn", qr},
    {"orgqr", "sd", "mnkA3w", "mnk", "mn", "mn", q_of_qr},
    {"ungqr", "cz", "mnkA3w", "mnk", "mn", "mn", q_of_qr},
    {"gels", "sdcz", "cmnkA4w", "mnk", "mnmk", "nk", least_squares},
    {"gelsd", "sdcz", "mnkA7w", "mnk", "mnmk", "nk", NULL},
    {"gelss", "sdcz", "mnkA7w", "mnk", "mnmk", "nk", NULL},
    {"gelsy", "sdcz", "mnkA7w", "mnk", "mnmk", "nk", NULL},
    {"syev", "sd", "jcNA3w", "nn", "nn", "n1", NULL},
    {"heev", "cz", "jcNA3w", "nn", "nn", "n1", NULL},
    {"syevd", "sd", "jcNA3w1w", "nn", "nn", "n1", NULL},
    {"heevd", "cz", "jcNA3w1w1w", "nn", "nn", "n1", NULL},
    {"syevr", "sd", "jccNA12w1w", "nn", "nn", "n1", NULL},
    {"heevr", "cz", "jccNA12w1w1w", "nn", "nn", "n1", NULL},
    {"sygv", "sd", "1jcNA1B3w", "nn", "nnnn", "n1", NULL},
    {"hegv", "cz", "1jcNA1B3w", "nn", "nnnn", "n1", NULL},
    {"sygvd", "sd", "1jcNA1B3w1w", "nn", "nnnn", "n1", NULL},
    {"hegvd", "cz", "1jcNA1B3w1w1w", "nn", "nnnn", "n1", NULL},
    {"gees", "sd", "jc1NA7w", "nn", "nn", "nn", NULL},
    {"gees", "cz", "jc1NA6w", "nn", "nn", "nn", NULL},
    {"ggev", "sd", "jjNA1B9w", "nn", "nnnn", "n1", NULL},
    {"ggev", "cz", "jjNA1B8w", "nn", "nnnn", "n1", NULL},
    {"geev", "sd", "jjNA8w", "nn", "nn", "n1", NULL},
    {"geev", "cz", "jjNA7w", "nn", "nn", "n1", NULL},
    {"gesdd", "sdcz", "jmnA7w", "mn", "mn", "n1", NULL},
    {"gesvd", "sdcz", "jjmnA7w", "mn", "mn", "n1", NULL},
    {NULL},
};

/* cublasLtMatmul has its sizes in descriptors. */
static const Routine cublas_routines[] = {
    {"gemm_v2", "sdcz", "3mnk", "mnk", "mkkn", "mn", product},
    {"gemm", "h", "3mnk", "mnk", "mkkn", "mn", product},
    {"gemm3m", "cz", "3mnk", "mnk", "mkkn", "mn", product},
    {"gemmBatched", "hsdcz", "3mnk8g", "mnk", "mkkn", "mn", product},
    {"gemmStridedBatched", "hsdcz", "3mnk11g", "mnk", "mkkn", "mn", product},
    {"gemmEx", "sc", "3mnk2x2y3z", "mnk", "mkkn", "mn", product},
    {"gemm3mEx", "c", "3mnk2x2y3z", "mnk", "mkkn", "mn", product},
    {"gemm3mBatched", "c", "3mnk8g", "mnk", "mkkn", "mn", product},
    {"gemm3mStridedBatched", "c", "3mnk11g", "mnk", "mkkn", "mn", product},
    {"GemmEx", "-", "3mnk2x2y3z", "mnk", "mkkn", "mn", product},
    {"GemmBatchedEx", "-", "3mnk2x2y3z1g", "mnk", "mkkn", "mn", product},
    {"GemmStridedBatchedEx", "-", "3mnk2x3y4z2g", "mnk", "mkkn", "mn", product},
    {"LtMatmul", "-", "", "mnk", "mkkn", "mn", product},
    {NULL},
};

static bool take_prefix(char **text, const char *prefix) {
    bool has = !strncmp(*text, prefix, strlen(prefix));
    *text += has ? strlen(prefix) : 0;
    return has;
}

static bool take_suffix(char *text, const char *suffix) {
    size_t size = strlen(text), length = strlen(suffix);
    bool has = size > length && !strcmp(text + size - length, suffix);
    if (has)
        text[size - length] = '\0';
    return has;
}

/* Not tolower(), which depends on the locale. */
static char lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool find_routine(const Routine *routine, const char *name, Symbol *symbol) {
    for (; *name && routine->name; routine++) {
        symbol->type = *routine->types == '-' ? '-' : lower(*name);
        if (strchr(routine->types, symbol->type) &&
            !strcmp(routine->name, name + (symbol->type != '-')))
            return (symbol->routine = routine);
    }
    return false;
}

static bool parse_cublas(char *name, Symbol *symbol) {
    symbol->convention = CALLED_CUBLAS;
    symbol->has_wide_sizes = take_suffix(name, "_64");
    if (!find_routine(cublas_routines, name, symbol))
        return false;
    take_suffix(name, "_v2");
    snprintf(symbol->name, NAME_ROOM, "cublas%s", name);
    return true;
}

/* dgemm_, MKL's dgemm, DGEMM and dgemm_64, OpenBLAS's dgemm_64_, cblas_dgemm and cblas_dgemm64_,
 * LAPACKE_dgetrf, and the same after the scipy_ of NumPy's and SciPy's wheels. */
bool symbol_parse(const char *exported, Symbol *symbol) {
    char copy[NAME_ROOM], *name = copy;
    if (*exported == '_' || strnlen(exported, NAME_ROOM) == NAME_ROOM)
        return false;
    strcpy(copy, exported);
    if (take_prefix(&name, "cublas"))
        return parse_cublas(name, symbol);
    take_prefix(&name, "scipy_");
    symbol->convention = take_prefix(&name, "cblas_")     ? CALLED_CBLAS
                         : take_prefix(&name, "LAPACKE_") ? CALLED_LAPACKE
                                                          : CALLED_FORTRAN;
    take_suffix(name, "_");
    if ((symbol->has_wide_sizes = take_suffix(name, "64")))
        take_suffix(name, "_");
    for (char *letter = name; *letter; letter++)
        *letter = lower(*letter);
    strcpy(symbol->name, name);
    return strchr("sdcz", *name) && find_routine(routines, name, symbol);
}
