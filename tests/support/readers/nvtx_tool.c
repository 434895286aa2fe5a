/* A profiler as NVTX sees one, loaded through NVTX_INJECTION64_PATH. It prints each range. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { CALLBACKS_TABLE = 1, CORE2_MODULE = 5, MESSAGE_OFFSET = 40 };
enum { RANGE_START = 2, RANGE_END = 3, REGISTER_STRING = 10, CREATE_DOMAIN = 12 };

typedef struct {
    size_t size;
    int (*get_slots)(int module, void ****slots, unsigned *count);
} Callbacks;

static char *create_domain(const char *name) {
    return strdup(name);
}

static char *register_string(const char *domain, const char *text) {
    return strdup(text);
}

static uint64_t start_range(const char *domain, const char *attributes) {
    const char *message = *(const char **)(attributes + MESSAGE_OFFSET);
    dprintf(1, "start %s %s\n", domain, message);
    return (uintptr_t)message;
}

static void end_range(const char *domain, uint64_t range) {
    dprintf(1, "end %s %s\n", domain, (const char *)(uintptr_t)range);
}

int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t)) {
    void ***slots;
    unsigned count;
    const Callbacks *callbacks = get_table(CALLBACKS_TABLE);
    if (!callbacks->get_slots(CORE2_MODULE, &slots, &count))
        return 0;
    *slots[RANGE_START] = start_range;
    *slots[RANGE_END] = end_range;
    *slots[REGISTER_STRING] = register_string;
    *slots[CREATE_DOMAIN] = create_domain;
    return 1;
}
