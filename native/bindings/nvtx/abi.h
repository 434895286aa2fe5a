/* What a tool needs of NVTX's binary interface. A test checks it against NVIDIA's headers. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { EXPORT_CALLBACKS = 1 };
enum { MODULE_CORE = 1, MODULE_DOMAINS = 5 };
enum { MESSAGE_ASCII = 1, MESSAGE_WIDE = 2, MESSAGE_REGISTERED = 3 };

/* The slots of MODULE_CORE, */
enum { START_EX = 4, START_A, START_W, END, PUSH_EX, PUSH_A, PUSH_W, POP };
/* of MODULE_DOMAINS, */
enum { DOMAIN_START = 2, DOMAIN_END, DOMAIN_PUSH, DOMAIN_POP };
enum { REGISTER_A = 10, REGISTER_W, CREATE_DOMAIN_A, CREATE_DOMAIN_W };
/* and of the extension for payloads. */
enum { EXTENSION_PAYLOADS = 2 };
enum { PAYLOAD_PUSH = 3, PAYLOAD_POP, PAYLOAD_START, PAYLOAD_END };

/* It is the same in all versions. */
typedef struct {
    uint64_t unused[4];
    int32_t message_type;
    const void *message;
} Attributes;

typedef struct {
    size_t size;
    int (*get_slots)(int module, void ****slots, unsigned *count);
} CallbackExports;

typedef struct {
    size_t id, count;
    void **slots;
} Segment;

typedef struct {
    uint16_t version, size, id, compatibility;
    size_t segment_count;
    Segment *segments;
} Extension;
