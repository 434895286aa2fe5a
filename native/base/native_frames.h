/* The calling thread's frames in compiled code that may be the user's. A reader finds their source
 * lines in the binaries' debug information (data/debug_info.py). */
#pragma once
#include <stdint.h>
#include <stdio.h>

/* A static CUDA runtime and inlined templates lie between a call to the driver and the user's line.
 */
enum { MOST_NATIVE_FRAMES = 8 };

typedef struct {
    int count;
    uintptr_t addresses[MOST_NATIVE_FRAMES]; /* each within a call instruction, innermost first */
} NativeFrames;

/* It stops at an interpreter or an array library. The only lock it takes is the loader's innermost.
 */
void frames_find(NativeFrames *frames);

/* [[binary, offset, stamp], ...], where the stamp is the binary's size and time of change. */
void frames_write_json(FILE *file, const NativeFrames *frames);
