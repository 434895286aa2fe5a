/* What the listener does as a CUDA call returns, on the program's thread: find its
 * source line, have its bytes hashed, and count what it held the thread up for. */
#pragma once
#include "listener/heard_calls.h"
#include "attribution/sources.h"

/* A launch that takes longer was loading its kernel, or waiting for room in the queue. */
#define BLOCKED_LAUNCH_NS (200 * MICROSECOND)

/* The listening begins or ends. While it is off, the stubs only pass calls on. */
void notes_switch(bool on);
bool notes_are_taken(void);

/* Counts those switches, so it is odd while notes are taken. */
EXPORTED uint64_t fht_notes_epoch(void);

/* The call has succeeded. Fill in its notes. */
void notes_take(HeardCall *call, const DriverCall *asked);

/* Until notes_end_loan(), threads that have no line of their own use this thread's, which is
 * returned. If several threads lend at once, none does. */
uint32_t notes_lend_line(bool only_to_downloads);

/* Returns whether the line was used. */
bool notes_end_loan(void);

/* The thread for which autograd's threads are working, or 0. Any thread may ask. */
uint32_t notes_backward_caller(void);

/* The calling thread's stack, or that of the backward() that it works for. */
Notes notes_origin(void);

void notes_after_fork(void);
