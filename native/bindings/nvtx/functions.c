/* NVTX's functions. Each binary has its own copy of NVTX, which loads this library at its first
 * call, and has it fill in a table. */
#include "bindings/nvtx/abi.h"
#include "bindings/nvtx/ranges.h"
#include "core/process.h"

#define CALLER __builtin_return_address(0)
#define LENGTH(array) (sizeof array / sizeof *array)

static const Name *domain_of(const void *handle) {
    return name_of_handle(handle, default_domain);
}

static const Name *message_of(const Attributes *attributes) {
    switch (attributes ? attributes->message_type : 0) {
    case MESSAGE_ASCII:
        return name_of_range(attributes->message);
    case MESSAGE_WIDE:
        return name_of_wide(attributes->message, name_of_range);
    case MESSAGE_REGISTERED:
        return name_of_handle(attributes->message, unnamed);
    default:
        return unnamed;
    }
}

/* The five ways to begin a range. A name inside a payload is not read. */
#define BEGINNINGS(Result, verb)                                                                   \
    static Result verb##_ascii(const char *message) {                                              \
        return range_##verb(default_domain, name_of_range(message), CALLER);                       \
    }                                                                                              \
    static Result verb##_wide(const wchar_t *message) {                                            \
        return range_##verb(default_domain, name_of_wide(message, name_of_range), CALLER);         \
    }                                                                                              \
    static Result verb##_attributes(const Attributes *attributes) {                                \
        return range_##verb(default_domain, message_of(attributes), CALLER);                       \
    }                                                                                              \
    static Result verb##_in(const void *domain, const Attributes *attributes) {                    \
        return range_##verb(domain_of(domain), message_of(attributes), CALLER);                    \
    }                                                                                              \
    static Result verb##_payload(const void *domain) {                                             \
        return range_##verb(domain_of(domain), unnamed, CALLER);                                   \
    }

BEGINNINGS(int, push)
BEGINNINGS(uint64_t, start)

static int pop(void) {
    return range_pop(default_domain, CALLER);
}

static int pop_in(const void *domain) {
    return range_pop(domain_of(domain), CALLER);
}

static void end(uint64_t id) {
    range_end(id, CALLER);
}

static void end_in(const void *domain, uint64_t id) {
    range_end(id, CALLER);
}

static const Name *register_ascii(const void *domain, const char *text) {
    return name_of_range(text);
}

static const Name *register_wide(const void *domain, const wchar_t *text) {
    return name_of_wide(text, name_of_range);
}

static const Name *create_domain_wide(const wchar_t *name) {
    return name_of_wide(name, name_of_domain);
}

static void *const core[] = {
    [START_EX] = start_attributes, [START_A] = start_ascii, [START_W] = start_wide, [END] = end,
    [PUSH_EX] = push_attributes,   [PUSH_A] = push_ascii,   [PUSH_W] = push_wide,   [POP] = pop};
static void *const domains[] = {[DOMAIN_START] = start_in,
                                [DOMAIN_END] = end_in,
                                [DOMAIN_PUSH] = push_in,
                                [DOMAIN_POP] = pop_in,
                                [REGISTER_A] = register_ascii,
                                [REGISTER_W] = register_wide,
                                [CREATE_DOMAIN_A] = name_of_domain,
                                [CREATE_DOMAIN_W] = create_domain_wide};
/* A range may begin with a payload and end without one, or the other way round. */
static void *const payloads[] = {[PAYLOAD_PUSH] = push_payload,
                                 [PAYLOAD_POP] = pop_in,
                                 [PAYLOAD_START] = start_payload,
                                 [PAYLOAD_END] = end_in};

static void fill(const CallbackExports *exports, int module, void *const *ours, size_t length) {
    void ***slots;
    unsigned count;
    if (exports->get_slots(module, &slots, &count))
        for (size_t index = 0; index < length && index < count; index++)
            if (ours[index] && slots[index])
                *slots[index] = ours[index];
}

EXPORTED int InitializeInjectionNvtx2(const void *(*get_exports)(uint32_t)) {
    const CallbackExports *exports = get_exports(EXPORT_CALLBACKS);
    if (!fht_nvtx_outcome || !exports)
        return 0;
    process_begin_early();
    names_prepare();
    fill(exports, MODULE_CORE, core, LENGTH(core));
    fill(exports, MODULE_DOMAINS, domains, LENGTH(domains));
    return 1;
}

EXPORTED int InitializeInjectionNvtxExtension(const Extension *extension) {
    if (!fht_nvtx_outcome || extension->id != EXTENSION_PAYLOADS || !extension->segment_count)
        return 0;
    names_prepare();
    for (size_t index = 0; index < LENGTH(payloads) && index < extension->segments->count; index++)
        if (payloads[index])
            extension->segments->slots[index] = payloads[index];
    return 1;
}
