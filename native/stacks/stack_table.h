/* Numbers the program's stacks, as a tree: a stack is its caller's stack, a function and a line.
 * Functions' names are copied when they are first met, because their code may be freed, and a
 * killed run has no interpreter to ask. Any thread may call these functions. */
#pragma once
#include "stacks/frame_reader.h"
#include "store/store.h"

/* NULL while stacks are not wanted. */
extern const FrameReader *_Atomic frame_reader;

/* 0 is the empty stack. When the table is half full, new stacks lose most of their frames. */
enum { MOST_STACKS = 1 << 16 };

/* For frames that `reader` has just read. */
uint32_t stack_number(const FrameReader *reader, const RawFrame *frames, int count);

/* The calling thread's stack, or 0. */
uint32_t stack_of_caller(void);

/* Write the stack into the store, unless it is there. Needs device_stats_lock. */
void stack_store(uint32_t stack, Store *store, uint64_t generation);

/* A fork comes between these two, so that the child finds the table in one piece. */
void stack_table_lock(void);
void stack_table_unlock(void);
