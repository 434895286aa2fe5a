#include "bindings/nvtx/names.h"

#include "base/locks.h"
#include "generated/environment.h"
#include "generated/layout.h"
#include "generated/thresholds.h"

enum { NAME_BUCKETS = 4096, LONGEST_BYTES = 4 * LONGEST_NAME };

#define DOMAIN_MODULE(domain) NVTX_MODULE_START " " domain ">"

static Name names[MOST_REGIONS];
static Name *_Atomic buckets[NAME_BUCKETS];
static int count;
FORK_SAFE_LOCK(SpinLock, lock); /* for adding names */

const Name *const unnamed = &names[0], *const other_names = &names[1],
                  *const default_domain = &names[2], *const own_domain = &names[3];

void names_prepare(void) {
    spin_lock(&lock);
    if (!count) {
        names[0].text = text_of_string("(unnamed)");
        names[1].text = text_of_string(OVERFLOW_NAME);
        names[2].text = text_of_string(NVTX_MODULE_START ">");
        names[3].text = text_of_string(DOMAIN_MODULE(OWN_NVTX_DOMAIN));
        buckets[names[3].text.hash % NAME_BUCKETS] = &names[3];
        count = 4;
    }
    spin_unlock(&lock);
}

static Name *find(Text text) {
    Name *name = buckets[text.hash % NAME_BUCKETS];
    while (name && !text_equals(name->text, text))
        name = name->next;
    return name;
}

/* Needs the lock. NULL if there is no room. */
static Name *find_or_add(Text text) {
    Name *name = find(text);
    char *space = name || count == MOST_REGIONS ? NULL : malloc(text.size);
    if (space) {
        name = &names[count++];
        *name = (Name){text_copy(text, &space), .next = buckets[text.hash % NAME_BUCKETS]};
        buckets[text.hash % NAME_BUCKETS] = name;
    }
    return name;
}

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

static Text without_numbers(Text text, char *space) {
    size_t size = 0;
    for (const char *at = text.bytes; *at; at++)
        if (!is_digit(*at) || !is_digit(at[1]))
            space[size++] = is_digit(*at) ? '#' : *at;
    return text_of(space, size);
}

const Name *name_of_range(const char *message) {
    if (!message || !*message)
        return unnamed;
    Text text = text_of_string(message);
    Name *name = find(text);
    if (name || text_is_longer_than(text, LONGEST_NAME))
        return name ?: other_names;
    char space[LONGEST_BYTES];
    Text pattern = without_numbers(text, space);
    spin_lock(&lock);
    Name *family = find_or_add(pattern);
    if (!(name = find(text)) && family && family->variants < MOST_NUMBERED_NAMES &&
        (name = find_or_add(text)))
        family->variants++;
    spin_unlock(&lock);
    return name ?: family ?: other_names;
}

const Name *name_of_domain(const char *name) {
    char module[LONGEST_NAME + sizeof DOMAIN_MODULE("")];
    snprintf(module, sizeof module, DOMAIN_MODULE("%.*s"), LONGEST_NAME, name ?: "");
    spin_lock(&lock);
    const Name *domain = find_or_add(text_of_string(module));
    spin_unlock(&lock);
    return domain ?: other_names;
}

const Name *name_of_handle(const void *handle, const Name *otherwise) {
    return (uintptr_t)handle - (uintptr_t)names < sizeof names ? handle : otherwise;
}

/* One character more than LONGEST_NAME shows that the name is too long. */
const Name *name_of_wide(const wchar_t *wide, const Name *(*name_of)(const char *)) {
    char text[LONGEST_BYTES + 4 + 1], *end = text;
    for (int index = 0; wide && wide[index] && index <= LONGEST_NAME; index++)
        end += text_encode((uint32_t)wide[index] <= 0x10ffff ? wide[index] : 0xfffd, end);
    *end = '\0';
    return name_of(text);
}
