/* Preloaded, it makes every use of a path with "slow" in it take SLOW_S seconds, as a file server
 * that does not answer would. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#define SLOWED(result, name)                                                                       \
    result name(const char *path, long first, long second) {                                       \
        if (strstr(path, "/slow/") ||                                                              \
            (strrchr(path, '/') && !strcmp(strrchr(path, '/'), "/slow")))                          \
            sleep(SLOW_S);                                                                         \
        return ((result (*)(const char *, long, long))dlsym(RTLD_NEXT, #name))(path, first,        \
                                                                               second);            \
    }

SLOWED(int, open)
SLOWED(int, open64)
SLOWED(int, mkdir)
SLOWED(int, stat)
SLOWED(int, stat64)
SLOWED(int, lstat64)
SLOWED(void *, opendir)
