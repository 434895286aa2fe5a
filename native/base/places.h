/* Places in the program's source. Only an interpreter knows how to find its own. */
#pragma once
#include "base/export.h"
#include "base/text.h"

/* A static CUDA runtime and inlined templates lie between a call to the driver and the user's line.
 */
enum { MOST_NATIVE_FRAMES = 8 };

/* A thread's frames in compiled code that may be the user's. A reader finds their source lines in
 * the binaries' debug information (data/debug_info.py). */
typedef struct {
    int count;
    uintptr_t addresses[MOST_NATIVE_FRAMES]; /* each within a call instruction, innermost first */
} NativeFrames;

typedef struct {
    Text file, function; /* the interpreter's, or none; they last while the thread stays there */
    int line;
    NativeFrames frames;                        /* inside that line */
    char file_space[2048], function_space[256]; /* for texts that had to be converted */
} Place;

typedef enum {
    PLACE_OF_USER, /* the innermost line of the user's own code, or else of an installed program */
    PLACE_OF_CALLER, /* the innermost line outside our package and the standard library */
} PlaceWanted;

/* Finds where the calling thread is. It may be called with any lock held, and must take none. */
typedef bool (*Locator)(Place *place, PlaceWanted wanted);

EXPORTED void fht_places_connect(Locator locator);

/* This thread's places have native frames while `*open_regions` is not 0. With no interpreter, they
 * always do. */
void places_follow_native_frames(const int *open_regions);

/* Whether a return address is in an interpreter, or in a library that is made for one. */
bool places_is_interpreted(const void *address);

/* Whether the CUDA driver had called the thread's code when this was first asked. It runs a
 * stream's host functions on threads of its own, where no CUDA call is allowed. */
bool places_is_drivers_thread(void);

/* False if the thread is in no such place. */
bool place_find(Place *place, PlaceWanted wanted);

/* [[binary, offset, stamp], ...], where the stamp is the binary's size and time of change. */
void frames_write_json(FILE *file, const NativeFrames *frames);

/* [file, line, function, stamp] and then any native frames, to be freed. NULL without memory. */
char *place_as_json(const Place *place);
