/* Kernels' names, by number. Only the holder of the lock in control.c calls these. */
#pragma once
#include "store/store.h"

/* 0 stands for all kernels beyond the limit on names. */
uint32_t kernel_name_number(const char *name);

/* Write the name into `store`, unless its `generation` has it. Needs the lock of evidence.h. */
void kernel_name_store(uint32_t number, Store *store, uint64_t generation);
