#include "base/warn.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static struct stat original; /* of stderr */

__attribute__((constructor(101))) static void note_stderr(void) {
    int error = errno;
    fstat(STDERR_FILENO, &original);
    errno = error;
}

/* A program that has closed stderr may have given its number to a file of its own. */
static bool is_stderr_reused(void) {
    struct stat now;
    return fstat(STDERR_FILENO, &now) != 0 || now.st_dev != original.st_dev ||
           now.st_ino != original.st_ino;
}

/* A pipe that nobody reads must not end the program. */
static void write_without_sigpipe(const char *message) {
    sigset_t pipe_signal, former, pending;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &former);
    sigpending(&pending);
    if (dprintf(STDERR_FILENO, "fhelium_trace: %s\n", message) < 0 &&
        !sigismember(&pending, SIGPIPE))
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &former, NULL);
}

void print_warning(const char *format, ...) {
    int error = errno;
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!is_stderr_reused())
        write_without_sigpipe(message);
    errno = error;
}
