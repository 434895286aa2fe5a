#define _GNU_SOURCE
#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHUNK_BYTES ((size_t)CHUNK_CELLS * CELL_BYTES)

/* Guards the fields of every Store, not the cells' contents. It is the innermost lock. */
static pthread_mutex_t growth_lock = PTHREAD_MUTEX_INITIALIZER;
static Cell scratch;

static void *map_chunk(void *address, int file, size_t index) {
    int flags = (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (address ? MAP_FIXED : 0);
    off_t offset = file < 0 ? 0 : (off_t)(index * CHUNK_BYTES);
    void *chunk = mmap(address, CHUNK_BYTES, PROT_READ | PROT_WRITE, flags, file, offset);
    return chunk == MAP_FAILED ? NULL : chunk;
}

/* Writing the chunk first reserves its space: a full disk is an errno here, not SIGBUS later. */
static void *map_into_file(int file, size_t index, void *existing) {
    static char zeros[CHUNK_BYTES];
    const char *bytes = existing ? existing : zeros;
    for (size_t done = 0; done < CHUNK_BYTES;) {
        ssize_t count = pwrite(file, bytes + done, CHUNK_BYTES - done, index * CHUNK_BYTES + done);
        if (count < 0 && errno != EINTR)
            return NULL;
        if (count > 0)
            done += count;
    }
    return map_chunk(existing, file, index);
}

static void forget_file(Store *store) {
    free(store->path);
    store->path = NULL;
}

/* The file is opened anew each time: a descriptor kept open could be closed by the program and
 * reused for a file of its own. */
static bool grow(Store *store) {
    Cell **chunks = realloc(store->chunks, (store->chunk_count + 1) * sizeof *chunks);
    if (!chunks)
        return false;
    store->chunks = chunks;
    Cell *chunk = NULL;
    if (store->path) {
        int file = open(store->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
        if (file < 0 || !(chunk = map_into_file(file, store->chunk_count, NULL))) {
            store->error = errno;
            forget_file(store);
        }
        if (file >= 0)
            close(file);
    }
    if (!chunk && !(chunk = map_chunk(NULL, -1, 0)))
        return false;
    store->chunks[store->chunk_count++] = chunk;
    return true;
}

Cell *store_new_cell(Store *store, int kind, uint32_t owner, int series, int part) {
    Cell *cell = &scratch;
    pthread_mutex_lock(&growth_lock);
    if (store->used < store->chunk_count * CHUNK_CELLS || grow(store)) {
        cell = &store->chunks[store->used / CHUNK_CELLS][store->used % CHUNK_CELLS];
        store->used++;
        cell->header.owner = owner;
        cell->header.series = series;
        cell->header.part = part;
        __atomic_store_n(&cell->header.kind, kind, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&growth_lock);
    return cell;
}

void store_add_header(Store *store) {
    char *start = (char *)store_new_cell(store, 0, 0, 0, 0);
    memcpy(mempcpy(start, STORE_MAGIC, strlen(STORE_MAGIC)), &(uint32_t){STORE_VERSION}, 4);
}

void store_add_text(Store *store, uint32_t owner, const char *text, size_t size) {
    for (size_t done = 0; done < size; done += PAYLOAD_BYTES) {
        Cell *cell = store_new_cell(store, KIND_TEXT, owner, 0, done / PAYLOAD_BYTES);
        memcpy(cell->text, text + done, size - done < PAYLOAD_BYTES ? size - done : PAYLOAD_BYTES);
    }
}

void store_add_name(Store *store, int kind, uint32_t number, const char *text) {
    for (size_t done = 0, size = strlen(text); done < size; done += NAME_BYTES) {
        NamePiece *piece = &store_new_cell(store, kind, PROCESS, 0, done / NAME_BYTES)->name;
        memcpy(piece->text, text + done, size - done < NAME_BYTES ? size - done : NAME_BYTES);
        piece->number = number;
    }
}

static int move_to_memory(Store *store) {
    char *saved = malloc(CHUNK_BYTES);
    int error = saved ? 0 : ENOMEM;
    for (size_t i = 0; i < store->chunk_count && !error; i++) {
        memcpy(saved, store->chunks[i], CHUNK_BYTES);
        if (map_chunk(store->chunks[i], -1, 0))
            memcpy(store->chunks[i], saved, CHUNK_BYTES);
        else
            error = errno;
    }
    free(saved);
    return error;
}

static int move_to_file(Store *store, const char *path) {
    int file = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0)
        return errno;
    int error = 0;
    for (size_t i = 0; i < store->chunk_count && !error; i++)
        if (!map_into_file(file, i, store->chunks[i]))
            error = errno;
    close(file);
    if (!error && !(store->path = strdup(path)))
        error = ENOMEM;
    return error;
}

int store_attach(Store *store, const char *path) {
    pthread_mutex_lock(&growth_lock);
    forget_file(store);
    int error = path ? move_to_file(store, path) : store->was_mapped ? move_to_memory(store) : 0;
    store->was_mapped = path || error;
    pthread_mutex_unlock(&growth_lock);
    return error;
}

size_t store_used(Store *store) {
    pthread_mutex_lock(&growth_lock);
    size_t used = store->used;
    pthread_mutex_unlock(&growth_lock);
    return used;
}

int store_error(Store *store) {
    pthread_mutex_lock(&growth_lock);
    int error = store->error;
    pthread_mutex_unlock(&growth_lock);
    return error;
}

void store_free(Store *store) {
    for (size_t i = 0; i < store->chunk_count; i++)
        munmap(store->chunks[i], CHUNK_BYTES);
    free(store->chunks);
    forget_file(store);
}

void store_before_fork(void) {
    pthread_mutex_lock(&growth_lock);
}

void store_after_fork(void) {
    pthread_mutex_unlock(&growth_lock);
}

void store_disown(Store *store) {
    for (size_t i = 0; i < store->chunk_count; i++)
        map_chunk(store->chunks[i], -1, 0);
    forget_file(store);
}
