/* Records the host's CUDA calls from CUPTI's callbacks. CUPTI's own records of them cost a launch
 * several times as much, because it then intercepts every function. */
#pragma once
#include "cupti/records.h"

typedef struct {
    const ApiRecord *calls; /* valid until the next take */
    size_t count, dropped;
    bool is_stuck; /* some thread's correlation no longer changes: see join_alike() in inbox.c */
} ApiCalls;

/* Forget all calls, and record from now on. False if there is no memory. */
bool api_callbacks_begin(void);
void api_callbacks_end(void);

/* CUPTI calls it on the program's threads, before and after each function that has a role. */
void api_callback(void *unused, int domain, uint32_t function, const CallbackData *data);

/* The calls that have returned since the last take. */
ApiCalls api_callbacks_take(void);

void api_callbacks_after_fork(void);
