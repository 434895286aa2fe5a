#define _GNU_SOURCE
#include "base/peek.h"

#include <sys/uio.h>

#include "base/threads.h"

bool fht_peek(void *to, const void *from, size_t size) {
    struct iovec own = {to, size}, other = {(void *)from, size};
    return from && process_vm_readv(os_thread_id(), &own, 1, &other, 1, 0) == (ssize_t)size;
}
