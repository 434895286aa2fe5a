#define _GNU_SOURCE
#include "core/store_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "store/layout.h"

enum { PIECE_BYTES = 32 << 10, PIECE_WORDS = PIECE_BYTES / sizeof(uint64_t) };

static uint64_t checksum_of(const uint64_t *words, size_t count) {
    uint64_t checksum = count;
    while (count--)
        checksum = ((checksum << 29 | checksum >> 35) ^ *words++) * HASH_MULTIPLIER;
    return checksum;
}

static size_t used_bytes(const uint64_t *words, size_t count) {
    while (count && !words[count - 1])
        count--;
    return (count * sizeof *words + CELL_BYTES - 1) / CELL_BYTES * CELL_BYTES;
}

static bool add_piece(Copied *copied) {
    uint64_t *grown = realloc(copied->checksums, (copied->pieces + 1) * sizeof *grown);
    if (grown) {
        copied->checksums = grown;
        grown[copied->pieces++] = 0;
    }
    return grown;
}

static int copy_pieces(int from, int to, Copied *copied) {
    uint64_t words[PIECE_WORDS];
    for (size_t piece = 0;; piece++) {
        off_t start = (off_t)piece * PIECE_BYTES;
        ssize_t count = pread(from, words, PIECE_BYTES, start), written;
        size_t size =
            count < 0 ? 0 : used_bytes(words, count / CELL_BYTES * CELL_BYTES / sizeof *words);
        if (!size)
            return count < 0 ? errno : 0;
        if (piece == copied->pieces && !add_piece(copied))
            return ENOMEM;
        uint64_t checksum = checksum_of(words, size / sizeof *words);
        if (checksum != copied->checksums[piece] &&
            (written = pwrite(to, words, size, start)) != (ssize_t)size)
            return written < 0 ? errno : ENOSPC;
        copied->has_changed |= checksum != copied->checksums[piece];
        copied->checksums[piece] = checksum;
        if (copied->size < start + (off_t)size)
            copied->size = start + size;
    }
}

static int copy(const char *from, const char *to, int flags, Copied *copied, bool keeps_time) {
    copied->has_changed = false;
    int source = open(from, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    int target = source < 0 ? -1 : open(to, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | flags, 0666);
    struct stat before, original;
    int error = target < 0 || fstat(target, &before) || fstat(source, &original) ? errno : 0;
    if (!error) {
        if (before.st_size < copied->size)
            copied->pieces = 0;
        error = copy_pieces(source, target, copied);
        if (keeps_time)
            futimens(target,
                     (struct timespec[]){{.tv_nsec = UTIME_OMIT},
                                         before.st_size ? before.st_mtim : original.st_mtim});
    }
    if (target >= 0 && close(target) != 0 && !error) /* as NFS reports a failed write */
        error = errno;
    if (source >= 0)
        close(source);
    if (error)
        copied->pieces = 0;
    return error;
}

int store_file_update(const char *from, const char *to, Copied *copied) {
    return copy(from, to, 0, copied, false);
}

int store_file_settle(const char *from, const char *to, bool may_create) {
    Copied copied = {0};
    int error = copy(from, to, may_create ? O_CREAT : 0, &copied, true);
    free(copied.checksums);
    return error;
}

int make_directories(char *path, mode_t mode) {
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    char *slash = strrchr(path, '/');
    if (errno != ENOENT || !slash || slash == path)
        return errno;
    *slash = '\0';
    int error = make_directories(path, 0777);
    *slash = '/';
    return error ?: mkdir(path, mode) == 0 || errno == EEXIST ? 0 : errno;
}
