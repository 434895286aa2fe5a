/* Wakes the attribution thread before its next poll is due. */
#pragma once
#include <semaphore.h>

/* Posted when many buffers, calls or log entries are waiting. control.c sets it up. */
extern sem_t attribution_wakeup;
