#include "core/host_lock.h"

static SpinLock lock, *extension;

void host_lock(void) {
    spin_lock(&lock);
}

void host_lock_extend(SpinLock *other) {
    spin_lock(extension = other);
}

void host_unlock(void) {
    if (extension) {
        spin_unlock(extension);
        extension = NULL;
    }
    spin_unlock(&lock);
}
