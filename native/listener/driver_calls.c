#include "listener/driver_calls.h"

#include <string.h>

#include "store/layout.h"

enum { CONFIG_STREAM_WORD = 4 };
enum { ATTRIBUTE_MEMORY_TYPE = 2, LOCATION_DEVICE = 1 };
enum { MEMORY_UNREGISTERED, MEMORY_HOST, MEMORY_DEVICE, MEMORY_ARRAY, MEMORY_UNIFIED };

/* Structs are read in words of 64 bits. */
static uint64_t word(const void *fields, int index) {
    uint64_t value;
    memcpy(&value, (const char *)fields + index * sizeof value, sizeof value);
    return value;
}

/* A field of 32 bits, which may be followed by padding. */
static uint32_t half_word(const void *fields, int index) {
    uint32_t value;
    memcpy(&value, (const char *)fields + index * sizeof(uint64_t), sizeof value);
    return value;
}

static const void *pointer(const void *fields, int index) {
    return (const void *)word(fields, index);
}

void driver_call_read(DriverCall *call, const DriverFunction *function, const StubCall *stub) {
    call->function = function;
    for (size_t index = 0; index < sizeof call->arguments / sizeof *call->arguments; index++)
        call->arguments[index] = stub_argument(stub, index);
    uintptr_t stream = function->stream == NO_STREAM ? 0 : stub_argument(stub, function->stream);
    if (function->form == FORM_CONFIGURED_KERNEL && call->arguments[0])
        stream = word(pointer(call->arguments, 0), CONFIG_STREAM_WORD);
    call->stream = (CUstream)stream ?: function->is_per_thread ? STREAM_PER_THREAD : STREAM_LEGACY;
}

/* `shape` has the three sizes of the grid, and then those of a block, `step` bytes apart. */
static Queued kernel(const void *function, const void *shape, size_t step) {
    Queued queued = {WORK_KERNEL, .function = function, .size = 1};
    for (int index = 0; index < 6; index++)
        queued.size *= half_word((const char *)shape + index * step, 0);
    return queued;
}

/* Unlike cuPointerGetAttribute, this succeeds for memory that CUDA does not know. */
static int memory_at(uint64_t address) {
    unsigned type = MEMORY_UNREGISTERED;
    cuda.pointer_attributes(1, (int[]){ATTRIBUTE_MEMORY_TYPE}, (void *[]){&type}, address);
    return type;
}

/* A strided copy names each side by three words: a type, a host pointer and a device pointer. */
static int memory_described(const void *copy, int first_word) {
    int type = half_word(copy, first_word);
    return type == MEMORY_ARRAY ? MEMORY_DEVICE
                                : memory_at(word(copy, first_word + (type == MEMORY_HOST ? 1 : 2)));
}

static Queued copy(int to, int from, uint64_t bytes) {
    int route = from == MEMORY_UNREGISTERED ? ROUTE_PAGEABLE_UP : ROUTE_PINNED_UP;
    if (to <= MEMORY_HOST)
        route = to == MEMORY_UNREGISTERED ? ROUTE_PAGEABLE_DOWN : ROUTE_PINNED_DOWN;
    if ((to <= MEMORY_HOST) == (from <= MEMORY_HOST))
        route = to <= MEMORY_HOST ? ROUTE_ON_HOST : ROUTE_ON_DEVICE;
    return (Queued){WORK_COPY, route, .size = bytes};
}

/* A batch counts as one copy, on the route of its first. */
static Queued copy_batch(const void *arguments) {
    const uint64_t *targets = pointer(arguments, 0), *sources = pointer(arguments, 1),
                   *sizes = pointer(arguments, 2);
    uint64_t count = word(arguments, 3), bytes = 0;
    if (!targets || !sources || !sizes || !count)
        return (Queued){0};
    for (uint64_t index = 0; index < count; index++)
        bytes += sizes[index];
    return copy(memory_at(*targets), memory_at(*sources), bytes);
}

static Queued prefetch(bool is_to_device, uint64_t bytes) {
    return (Queued){WORK_COPY, is_to_device ? ROUTE_PINNED_UP : ROUTE_PINNED_DOWN, .size = bytes};
}

SELDOM static Queued other_work(const uintptr_t *arguments, Form form) {
    const void *first = pointer(arguments, 0);
    switch (form) {
    case FORM_GRAPH:
        return (Queued){WORK_GRAPH, .function = first};
    case FORM_MEMSET:
        return (Queued){WORK_MEMSET, .size = word(arguments, 2)};
    case FORM_MEMSET_2D:
        return (Queued){WORK_MEMSET, .size = word(arguments, 3) * word(arguments, 4)};
    case FORM_COPY:
        return copy(memory_at(word(arguments, 0)), memory_at(word(arguments, 1)),
                    word(arguments, 2));
    case FORM_PEER_COPY:
        return (Queued){WORK_COPY, ROUTE_PEER, .size = word(arguments, 4)};
    case FORM_COPY_2D:
        return copy(memory_described(first, 9), memory_described(first, 2),
                    word(first, 14) * word(first, 15));
    case FORM_COPY_3D:
        return copy(memory_described(first, 15), memory_described(first, 4),
                    word(first, 22) * word(first, 23) * word(first, 24));
    case FORM_COPY_BATCH:
        return copy_batch(arguments);
    case FORM_PREFETCH:
        return prefetch((int32_t)half_word(arguments, 2) >= 0, word(arguments, 1));
    case FORM_PREFETCH_TO_LOCATION:
        return prefetch(half_word(arguments, 2) == LOCATION_DEVICE, word(arguments, 1));
    default:
        return (Queued){0};
    }
}

Queued driver_call_work(const DriverCall *call) {
    const void *first = pointer(call->arguments, 0);
    Form form = call->function->form;
    return RARELY(!first)        ? (Queued){0}
           : form == FORM_KERNEL ? kernel(first, call->arguments + 1, sizeof *call->arguments)
           : form == FORM_CONFIGURED_KERNEL
               ? kernel(pointer(call->arguments, 1), first, sizeof(unsigned))
               : other_work(call->arguments, form);
}
