#include "core/host_lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void host_lock(void) {
    pthread_mutex_lock(&mutex);
}

void host_unlock(void) {
    pthread_mutex_unlock(&mutex);
}
