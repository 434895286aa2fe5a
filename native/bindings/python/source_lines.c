/* Finds the program's line for the core, on the calling thread and without the GIL. */
#include "bindings/python/parts.h"

#include <stdatomic.h>

#include "generated/layout.h"

typedef enum Code Code;

enum { MOST_RULES = 64, CACHED_FILES = 1024, CODE_MASK = 3 };

/* Set once, before the locator is connected. */
static struct {
    const char *part;
    int code;
} rules[MOST_RULES];
static int rule_count;

/* PyUnicode_AsUTF8 needs the GIL. A text that does not fit `space` is cut short. */
static Text as_text(PyObject *string, char *space, size_t room) {
    if (PyUnicode_IS_ASCII(string))
        return text_of(PyUnicode_DATA(string), PyUnicode_GET_LENGTH(string));
    size_t size = 0;
    for (Py_ssize_t index = 0; index < PyUnicode_GET_LENGTH(string) && size + 4 <= room; index++)
        size += text_encode(PyUnicode_READ_CHAR(string, index), space + size);
    return text_of(space, size);
}

static Code apply_rules(Text file) {
    for (int index = 0; index < rule_count; index++)
        if (memmem(file.bytes, file.size, rules[index].part, strlen(rules[index].part)))
            return rules[index].code & CODE_MASK;
    return CODE_USERS;
}

/* A freed name's address can be reused, so the key also has the name's length and its middle. */
static Code code_in(PyObject *name, Place *scratch) {
    static _Atomic uint64_t cache[CACHED_FILES];
    uint64_t length = PyUnicode_GET_LENGTH(name), middle = 0;
    memcpy(&middle, (char *)PyUnicode_DATA(name) + length / 2, Py_MIN(length / 2, sizeof middle));
    const uint64_t odd = HASH_MULTIPLIER;
    uint64_t key = (((uintptr_t)name * odd + length) * odd + middle) * odd & ~(uint64_t)CODE_MASK;
    _Atomic uint64_t *slot = &cache[(key >> 40) % CACHED_FILES];
    uint64_t known = atomic_load_explicit(slot, memory_order_relaxed);
    if ((known & ~(uint64_t)CODE_MASK) != key) {
        known = key | apply_rules(as_text(name, scratch->file_space, sizeof scratch->file_space));
        atomic_store_explicit(slot, known, memory_order_relaxed);
    }
    return known & CODE_MASK;
}

static void write_names(Place *place, PyObject *file, PyObject *function) {
    place->file = as_text(file, place->file_space, sizeof place->file_space);
    place->function = as_text(function, place->function_space, sizeof place->function_space);
}

int place_name(Place *place, PyObject *file, PyObject *function) {
    write_names(place, file, function);
    return apply_rules(place->file);
}

static bool locate(Place *place, PlaceWanted wanted) {
    FrameCursor best = {0};
    for (FrameCursor at = compat_innermost_frame(); at.frame; at = compat_outer_frame(at)) {
        Code code = code_in(at.code->co_filename, place);
        if (code == CODE_USERS || (wanted == PLACE_OF_CALLER && code != CODE_PLUMBING)) {
            best = at;
            break;
        }
        if (code == CODE_INSTALLED && !best.frame)
            best = at;
    }
    if (best.frame) {
        PyCodeObject *code = best.code;
        write_names(place, code->co_filename, code->co_name);
        int line = compat_frame_line(best);
        place->line = line > 0 ? line : code->co_firstlineno;
    }
    return best.frame;
}

PyObject *set_code_rules(PyObject *module, PyObject *args) {
    static atomic_bool is_set;
    if (atomic_exchange(&is_set, true))
        Py_RETURN_NONE;
    Py_INCREF(args); /* for good: the rules point into it */
    for (; rule_count < Py_MIN(PyTuple_GET_SIZE(args), MOST_RULES); rule_count++)
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(args, rule_count), "yi", &rules[rule_count].part,
                              &rules[rule_count].code))
            return NULL;
    fht_places_connect(locate);
    Py_RETURN_NONE;
}
