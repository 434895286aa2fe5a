#define _GNU_SOURCE
#include "base/places.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unwind.h>

#include "base/clock.h"

enum { DEEPEST_WALK = 64, CACHED_ADDRESSES = 1024 };

typedef enum {
    BINARY_USERS = 1,
    BINARY_PASSED_OVER = 2,
    BINARY_INTERPRETED = 3,
    BINARY_MASK = 3
} Code;

/* The first pattern that a binary's path matches decides. Any other binary is the user's. */
static const struct {
    const char *pattern;
    Code code;
} rules[] = {
    {"*/libfhelium_trace.so", BINARY_PASSED_OVER}, {"*/libc.so*", BINARY_PASSED_OVER},
    {"*/libcuda.so*", BINARY_PASSED_OVER},         {"*/libcudart*", BINARY_PASSED_OVER},
    {"*/libcupti*", BINARY_PASSED_OVER},           {"*/libcublas*", BINARY_PASSED_OVER},
    {"*/libcusolver*", BINARY_PASSED_OVER},        {"*/libcusparse*", BINARY_PASSED_OVER},
    {"*/libcufft*", BINARY_PASSED_OVER},           {"*/libpython3*", BINARY_INTERPRETED},
    {"*/bin/python*", BINARY_INTERPRETED},         {"*/libffi*", BINARY_INTERPRETED},
    {"*/lib-dynload/*", BINARY_INTERPRETED},       {"*-packages/numpy*", BINARY_INTERPRETED},
    {"*-packages/scipy*", BINARY_INTERPRETED},     {"*-packages/torch/*", BINARY_INTERPRETED},
    {"*-packages/cupy*", BINARY_INTERPRETED},      {"*-packages/jax*", BINARY_INTERPRETED},
    {"*-packages/nvtx/*", BINARY_INTERPRETED},
};

typedef struct {
    uintptr_t address, base;
    const char *name; /* lasts while the address is on the stack */
} Search;

#if __GLIBC_PREREQ(2, 35)

/* This takes no lock. The caller may hold the GIL, for which a thread in dl_iterate_phdr() waits.
 */
static bool search_binaries(Search *search) {
    struct dl_find_object found;
    if (_dl_find_object((void *)search->address, &found) != 0)
        return false;
    *search = (Search){.base = found.dlfo_link_map->l_addr, .name = found.dlfo_link_map->l_name};
    return true;
}

#else

static int find_binary(struct dl_phdr_info *binary, size_t size, void *argument) {
    Search *search = argument;
    for (const ElfW(Phdr) *part = binary->dlpi_phdr; part < binary->dlpi_phdr + binary->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD &&
            search->address - binary->dlpi_addr - part->p_vaddr < part->p_memsz) {
            *search = (Search){.base = binary->dlpi_addr, .name = binary->dlpi_name};
            return 1;
        }
    return 0;
}

#define search_binaries(search) dl_iterate_phdr(find_binary, search)

#endif

/* The binary's path, to be freed, or NULL. */
static char *binary_at(uintptr_t address, uintptr_t *offset) {
    Search search = {address};
    if (!search_binaries(&search))
        return NULL;
    *offset = address - search.base;
    return realpath(*search.name ? search.name : "/proc/self/exe", NULL);
}

static Code apply_rules(uintptr_t address) {
    uintptr_t offset;
    char *path = binary_at(address, &offset);
    Code code = path ? BINARY_USERS : BINARY_PASSED_OVER;
    for (size_t index = 0; code == BINARY_USERS && index < sizeof rules / sizeof *rules; index++)
        if (!fnmatch(rules[index].pattern, path, 0))
            code = rules[index].code;
    free(path);
    return code;
}

static Code code_at(uintptr_t address) {
    static _Atomic uint64_t cache[CACHED_ADDRESSES];
    _Atomic uint64_t *slot = &cache[(address * HASH_MULTIPLIER >> 40) % CACHED_ADDRESSES];
    uint64_t known = *slot;
    if (known >> 2 != address)
        *slot = known = address << 2 | apply_rules(address);
    return known & BINARY_MASK;
}

bool places_is_interpreted(const void *address) {
    return code_at((uintptr_t)address - 1) == BINARY_INTERPRETED;
}

static _Unwind_Reason_Code look_for_driver(struct _Unwind_Context *context, void *is_found) {
    Search search = {_Unwind_GetIP(context) - 1};
    *(bool *)is_found = search_binaries(&search) && strstr(search.name, "/libcuda.so");
    return *(bool *)is_found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

bool places_is_drivers_thread(void) {
    static _Thread_local bool is_known, is_drivers;
    if (!is_known)
        _Unwind_Backtrace(look_for_driver, &is_drivers);
    is_known = true;
    return is_drivers;
}

typedef struct {
    NativeFrames *frames;
    int depth;
} Walk;

/* It stops at an interpreter or an array library, and takes only the loader's innermost lock. */
static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument) {
    Walk *walk = argument;
    uintptr_t after_call = _Unwind_GetIP(context);
    Code code = after_call ? code_at(after_call - 1) : BINARY_PASSED_OVER;
    if (code == BINARY_USERS)
        walk->frames->addresses[walk->frames->count++] = after_call - 1;
    bool goes_on = code != BINARY_INTERPRETED && walk->frames->count < MOST_NATIVE_FRAMES &&
                   ++walk->depth < DEEPEST_WALK;
    return goes_on ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void frames_write_json(FILE *file, const NativeFrames *frames) {
    const char *separator = "";
    fputc('[', file);
    for (int index = 0; index < frames->count; index++) {
        uintptr_t offset;
        char *path = binary_at(frames->addresses[index], &offset);
        struct stat status;
        if (path && stat(path, &status) == 0) {
            fprintf(file, "%s[", separator);
            text_write_json(file, text_of_string(path));
            fprintf(file, ",%zu,\"%lld:%lld\"]", (size_t)offset, (long long)status.st_size,
                    status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec);
            separator = ",";
        }
        free(path);
    }
    fputc(']', file);
}

static int64_t loaded_ns;

__attribute__((constructor)) static void note_loading(void) {
    loaded_ns = read_clock(CLOCK_REALTIME);
}

/* A file that was changed after the program started may not be the one that it runs. */
static void write_stamp(FILE *json, Text file) {
    char *path = strndup(file.bytes, file.size);
    struct stat status;
    if (path && stat(path, &status) == 0) {
        long long changed_ns = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
        if (changed_ns <= loaded_ns)
            fprintf(json, "%lld:%lld", (long long)status.st_size, changed_ns);
    }
    free(path);
}

static void describe(FILE *json, const Place *place) {
    fputc('[', json);
    text_write_json(json, place->file);
    fprintf(json, ",%d,", place->line);
    text_write_json(json, place->function);
    fputs(",\"", json);
    if (place->file.bytes)
        write_stamp(json, place->file);
    fputc('"', json);
    if (place->frames.count) {
        fputc(',', json);
        frames_write_json(json, &place->frames);
    }
    fputc(']', json);
}

char *place_as_json(const Place *place) {
    return WRITTEN_TO(file, describe(file, place));
}

static _Atomic Locator connected;
static _Thread_local const int *native_regions;

void fht_places_connect(Locator locator) {
    connected = locator;
}

void places_follow_native_frames(const int *open_regions) {
    native_regions = open_regions;
}

bool place_find(Place *place, PlaceWanted wanted) {
    Locator locator = connected;
    place->file = place->function = (Text){0};
    place->line = place->frames.count = 0;
    if (wanted == PLACE_OF_USER && (!locator || (native_regions && *native_regions)))
        _Unwind_Backtrace(visit, &(Walk){&place->frames});
    return (locator && locator(place, wanted)) || place->frames.count;
}
