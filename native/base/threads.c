#define _GNU_SOURCE
#include "base/threads.h"

#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local uint32_t id;

uint32_t os_thread_id(void) {
    return id ?: (id = syscall(SYS_gettid));
}

void os_thread_id_after_fork(void) {
    id = 0;
}
