/* Copies a store while other threads go on recording.
 *
 * A region's figures must agree with each other, but not with another region's. So the cells are
 * copied owner by owner, and the GIL is let go in between. The process's own come last: they have
 * the names and the wall time that the regions refer to. */
#include "bindings/python/objects.h"

#include <sys/mman.h>

#include "base/clock.h"

/* About a third of a millisecond of copying. */
enum { SLICE_CELLS = 4096 };
/* If the GIL were taken back at once, a waiting thread would wake too late, and would also never
 * wait long enough to ask for it. */
#define HAND_OVER_NS (50 * MICROSECOND)

/* Each owner's cells as a list through `before`, newest first. Index 0 is the header, and ends it.
 */
typedef struct {
    uint32_t *newest, *before;
    size_t owners, indexed, capacity;
} Index;

static Cell *cell_at(Cell **chunks, size_t number) {
    return &chunks[number / CHUNK_CELLS][number % CHUNK_CELLS];
}

/* Regions that were made after the copy began are left out. False if there is no room. */
static bool catch_up(Index *index, Store *store, size_t most) {
    size_t used = store_used(store);
    if (used > index->capacity)
        return false;
    for (; index->indexed < used && most--; index->indexed++) {
        uint32_t owner = cell_at(store->chunks, index->indexed)->header.owner;
        if (owner < index->owners) {
            index->before[index->indexed] = index->newest[owner];
            index->newest[owner] = index->indexed;
        }
    }
    return true;
}

static size_t copy_owner(const Index *index, Store *store, uint32_t owner, Cell *copy) {
    size_t count = 0;
    for (uint32_t number = index->newest[owner]; number; number = index->before[number], count++)
        copy[number] = *cell_at(store->chunks, number);
    return count;
}

static bool copy_slices(Index *index, Store *store, Cell *copy) {
    bool fits = true;
    for (size_t left = index->owners; left && fits;) {
        device_stats_lock(); /* with the GIL, that keeps out all who add cells */
        fits = catch_up(index, store, 8 * SLICE_CELLS);
        bool ready = fits && index->indexed == store_used(store);
        for (size_t copied = 0; ready && left && copied < SLICE_CELLS;)
            copied += copy_owner(index, store, --left, copy);
        copy[0] = *cell_at(store->chunks, 0);
        device_stats_unlock();
        if (left) {
            PyThreadState *state = PyEval_SaveThread();
            nanosleep(&(struct timespec){0, HAND_OVER_NS}, NULL);
            PyEval_RestoreThread(state);
        }
    }
    return fits;
}

/* Zeros, already paged in. Unlike bytes, a map is also freed without the GIL. */
static PyObject *new_copy(size_t cells, Cell **start) {
    PyObject *module = PyImport_ImportModule("mmap");
    PyObject *map = module ? PyObject_CallMethod(module, "mmap", "ini", -1,
                                                 (Py_ssize_t)(cells * CELL_BYTES), MAP_PRIVATE)
                           : NULL;
    Py_XDECREF(module);
    Py_buffer view;
    if (!map || PyObject_GetBuffer(map, &view, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(map);
        return NULL;
    }
    *start = view.buf;
    PyBuffer_Release(&view);
    PyThreadState *state = cells > SLICE_CELLS ? PyEval_SaveThread() : NULL;
    memset(*start, 0, cells * CELL_BYTES);
    if (state)
        PyEval_RestoreThread(state);
    return map;
}

PyObject *store_read(StoreObject *store, PyObject *unused) {
    for (size_t slack = 64;; slack *= 8) {
        size_t used = store_used(&store->cells);
        Index index = {.owners = store->regions + 1, .indexed = 1, .capacity = used + slack};
        index.newest = calloc(index.owners + index.capacity, sizeof *index.newest);
        if (!index.newest)
            return PyErr_NoMemory();
        index.before = index.newest + index.owners;
        Cell *cells;
        PyObject *copy = new_copy(index.capacity, &cells);
        bool fits = copy && copy_slices(&index, &store->cells, cells);
        free(index.newest);
        if (fits || !copy)
            return copy;
        Py_DECREF(copy);
    }
}
