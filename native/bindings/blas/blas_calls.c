#include "bindings/blas/blas_calls.h"

#include "base/numbers.h"
#include "base/threads.h"
#include "core/native_calls.h"
#include "core/process.h"
#include "listener/call_notes.h"

static struct {
    atomic_bool sync, root;
    _Atomic int64_t every, warmup, interval_ns;
} options;

void blas_calls_configure(const Site *model) {
    options.sync = model->sync;
    options.root = model->root;
    options.every = model->every;
    options.warmup = model->warmup;
    options.interval_ns = model->interval_ns;
}

bool function_init(Function *function, const Symbol *symbol, bool is_called_by_lapack) {
    *function = (Function){*symbol, arguments_locate(symbol), is_called_by_lapack};
    function->name = text_of_string(function->symbol.name);
    function->module =
        text_of_string(symbol->convention == CALLED_CUBLAS ? CUBLAS_MODULE : BLAS_MODULE);
    return (function->shapes = shapes_of(symbol));
}

/* An exception or a longjmp out of an error handler leaves a routine without a word. Its StubCall
 * is then below this one on the stack, or has been overwritten. */
__attribute__((no_sanitize("address"))) static bool is_inside_routine(const StubCall *call) {
    Frame *frame = frame_innermost();
    if (!frame || !frame->site.is_hook)
        return false;
    const StubCall *outer = frame->tag;
    if (outer > call && outer->state == frame)
        return true;
    frame_leave(frame, false);
    return false;
}

enum { SET_BITS = 6, WAYS = 2 };

/* A matrix that this thread has lately read. It is known by its address, its size and nine
 * elements, so a change to only a few of its elements is missed. */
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

/* Only the largest input counts as reused. The arguments must be valid. */
static Operands operands_of(const Arguments *arguments, const Routine *routine) {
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

static void describe(Frame *frame, Function *function, const Arguments *arguments) {
    bool is_cublas = function->symbol.convention == CALLED_CUBLAS;
    Site *site = &frame->site;
    site->name = function->name;
    uint32_t waiter = is_cublas && !frame->outer ? notes_backward_caller() : 0;
    bool is_for_backward = waiter && waiter != os_thread_id();
    site->module = is_for_backward ? text_of_string(BACKWARD_CUBLAS_MODULE) : function->module;
    site->device = is_cublas && !arguments->is_invalid ? DEVICE_CURRENT : DEVICE_HOST;
    site->is_hook = true;
    site->has_stream = is_cublas;
    site->sync = is_cublas && options.sync;
    site->root = options.root;
    site->every = options.every;
    site->warmup = options.warmup;
    site->interval_ns = options.interval_ns;
    frame->options.key = function->is_called_by_lapack ? text_of_string(INSIDE_LAPACK_KEY)
                                                       : shapes_key(function->shapes, arguments);
    if (arguments->is_invalid || arguments->is_query)
        return;
    const Routine *routine = function->symbol.routine;
    frame->options.flops = arguments_flops(arguments, routine);
    frame->options.bytes = arguments_bytes(arguments, routine);
    if (!is_cublas) {
        frame->operands = operands_of(arguments, routine);
        frame->options.operands = &frame->operands;
    }
}

bool blas_call_begin(Function *function, StubCall *call) {
    bool is_cublas = function->symbol.convention == CALLED_CUBLAS;
    if (is_inside_routine(call) || (interpreter && interpreter->is_in_own_work()) ||
        !(function->is_trusted || arguments_are_readable(&function->symbol, call)))
        return false;
    if (is_cublas && !function->getter)
        function->getter = cublas_find_getter(&function->symbol, call->target);
    if (is_cublas && !function->getter)
        return false;
    Frame *frame = frame_prepare(frame_innermost());
    if (!frame)
        return false;
    Arguments arguments;
    arguments_read(&arguments, &function->symbol, &function->positions, call);
    if (is_cublas)
        frame->site.stream = cublas_read(&arguments, &function->symbol, function->getter, call);
    if (!function->is_trusted && !arguments.is_invalid)
        function->is_trusted = true;
    describe(frame, function, &arguments);
    call->state = frame;
    frame_enter(frame, call);
    return true;
}

void blas_call_end(StubCall *call) {
    Frame *frame = call->state;
    if (frame && frame->tag == call)
        frame_leave(frame, true);
}
