#define _GNU_SOURCE
#include "bindings/blas/cublas.h"

#include <dlfcn.h>

/* cublasLtMatmul's arguments, and cublasLtMatrixLayoutAttribute_t. */
enum { LT_A_LAYOUT = 4, LT_B_LAYOUT = 6, LT_D_LAYOUT = 11, LT_STREAM = 15 };
enum { LAYOUT_TYPE = 0, LAYOUT_ROWS = 2, LAYOUT_COLUMNS = 3, LAYOUT_BATCH_COUNT = 5 };

typedef int (*StreamGetter)(void *handle, CUstream *stream);
typedef int (*LayoutGetter)(void *layout, int attribute, void *value, size_t size, size_t *written);

static bool is_lt(const Symbol *symbol) {
    return !*symbol->routine->arguments;
}

void *cublas_find_getter(const Symbol *symbol, const void *target) {
    Dl_info found;
    void *library =
        dladdr(target, &found) ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    const char *name = is_lt(symbol) ? "cublasLtMatrixLayoutGetAttribute" : "cublasGetStream_v2";
    return library ? dlsym(library, name) : NULL;
}

typedef struct {
    int64_t rows, columns;
    int32_t batch, type;
} Layout;

static Layout layout_at(LayoutGetter get, uintptr_t descriptor) {
    Layout layout;
    size_t size;
    void *given = (void *)descriptor;
    bool failed = !given || get(given, LAYOUT_ROWS, &layout.rows, sizeof layout.rows, &size) ||
                  get(given, LAYOUT_COLUMNS, &layout.columns, sizeof layout.columns, &size) ||
                  get(given, LAYOUT_BATCH_COUNT, &layout.batch, sizeof layout.batch, &size) ||
                  get(given, LAYOUT_TYPE, &layout.type, sizeof layout.type, &size);
    return failed ? (Layout){-1, -1, -1, -1} : layout;
}

static void read_layouts(Arguments *arguments, LayoutGetter get, const StubCall *call) {
    Layout a = layout_at(get, stub_argument(call, LT_A_LAYOUT));
    Layout b = layout_at(get, stub_argument(call, LT_B_LAYOUT));
    Layout d = layout_at(get, stub_argument(call, LT_D_LAYOUT));
    arguments->shape = (Shape){d.rows, d.columns, a.rows == d.rows ? a.columns : a.rows, d.batch};
    arguments->is_invalid = (a.rows | a.columns | b.rows | d.rows | d.columns | d.batch) < 0;
    arguments_set_cuda_type(arguments, 0, a.type);
    arguments_set_cuda_type(arguments, 1, b.type);
    arguments_set_cuda_type(arguments, 2, d.type);
}

CUstream cublas_read(Arguments *arguments, const Symbol *symbol, void *getter,
                     const StubCall *call) {
    CUstream stream = NULL;
    if (is_lt(symbol)) {
        read_layouts(arguments, (LayoutGetter)getter, call);
        stream = (CUstream)stub_argument(call, LT_STREAM);
    } else if (!call->registers[0] || ((StreamGetter)getter)((void *)call->registers[0], &stream)) {
        arguments->is_invalid = true;
    }
    return stream;
}
