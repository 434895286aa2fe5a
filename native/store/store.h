/* The live store: allocates the cells that hold all statistics, in chunks that map a file or plain
 * memory. A cell never moves. layout.h says what cells contain. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "store/layout.h"

typedef struct {
    Cell **chunks;
    size_t chunk_count;
    atomic_size_t used; /* cells handed out */
    char *path;         /* NULL while new cells are plain memory */
    size_t file_bytes;  /* how much of that file is mapped */
    atomic_int error;   /* errno of the failure that ended the use of the file, or 0 */
} Store;

/* Set when a store lacks its file, so that a caller with no lock held can find it one. */
extern atomic_bool store_has_left_file;

/* A new, zeroed cell. Never NULL: when memory runs out, the result is a scratch cell that nobody
 * reads. */
Cell *store_new_cell(Store *store, int kind, uint32_t owner, int series, int part);

/* Add the first cell. */
void store_add_header(Store *store);

/* Add a newer version of the JSON that describes `owner`. */
void store_add_text(Store *store, uint32_t owner, const char *text, size_t size);

/* Add the text that has this number, in cells of KIND_NAME or KIND_SOURCE. */
void store_add_name(Store *store, int kind, uint32_t number, const char *text);

/* Move the cells into the existing, empty file at `path`. If that is NULL or fails, they stay where
 * they are, and new ones are plain memory. Returns 0 or an errno. */
int store_attach(Store *store, const char *path);

/* Copy used cells of one chunk, while other threads may be writing to them. */
void store_peek(Store *store, size_t offset, size_t size, uint64_t *words);

void store_free(Store *store);

void store_before_fork(void);
void store_after_fork(void);

/* In a forked child: swap the parent's cells for blank ones, so that no write reaches them. */
void store_disown(Store *store);
