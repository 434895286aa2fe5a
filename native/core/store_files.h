/* Copies a store's file. Those that return int give 0 or an errno. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* What a copy holds. It starts as zero. */
typedef struct {
    uint64_t *checksums; /* of each piece */
    size_t pieces;
    off_t size;
    bool has_changed; /* in the latest update */
} Copied;

/* Write the parts of `from` that have changed into the existing file `to`, without the unused cells
 * at the end. A copy that has been cut short is written anew. */
int store_file_update(const char *from, const char *to, Copied *copied);

/* Copy all of an ended process's file. Its time of change stays that of the process. */
int store_file_settle(const char *from, const char *to, bool may_create);

/* As `mkdir -p`. `mode` is that of the last one. */
int make_directories(char *path, mode_t mode);
