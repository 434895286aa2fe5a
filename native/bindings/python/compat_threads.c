#include "bindings/python/compat_threads.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "base/peek.h"
#include "bindings/python/compat_frames.h"
#include "generated/thresholds.h"

static struct {
    PyInterpreterState *interpreter;
    uintptr_t runtime, runtime_bytes;
    size_t id_offset;
} known;

/* Before 3.11, a thread's record has only its pthread_t. That points to the C library's own record,
 * which has the system's number at the same place for all threads. */
void compat_prepare_sampling(void) {
    const ElfW(Sym) *symbol = NULL;
    void *runtime = dlsym(RTLD_DEFAULT, "_PyRuntime");
    if (runtime)
        dladdr1(runtime, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT);
    known = (typeof(known)){PyInterpreterState_Main(), (uintptr_t)runtime,
                            symbol ? symbol->st_size : 0};
#if PY_VERSION_HEX < 0x030B0000
    uint32_t own = syscall(SYS_gettid), word;
    while (PEEK(&word, (char *)pthread_self() + known.id_offset) && word != own)
        known.id_offset += sizeof word;
#endif
}

bool compat_is_gil(uintptr_t address) {
    return address - known.runtime < known.runtime_bytes;
}

/* 0 if the record is no longer a thread's. */
static uint32_t peek_thread(PyThreadState *copy, const void *state) {
    if (!PEEK(copy, state) || copy->interp != known.interpreter)
        return 0;
#if PY_VERSION_HEX < 0x030B0000
    uint32_t id;
    return PEEK(&id, (char *)copy->thread_id + known.id_offset) ? id : 0;
#else
    return copy->native_thread_id;
#endif
}

/* Before 3.12, a thread that has yet to start has its starter's number. */
int compat_list_threads(KnownThread *threads, int most) {
    PyThreadState copy,
        *state = Py_IsInitialized() ? PyInterpreterState_ThreadHead(known.interpreter) : NULL;
    int count = 0;
    for (int steps = 0; state && steps < most; steps++, state = copy.next) {
        copy.next = NULL;
        uint32_t id = peek_thread(&copy, state);
#if PY_VERSION_HEX < 0x030C0000
        id = copy.gilstate_counter ? id : 0;
#endif
        if (id)
            threads[count++] = (KnownThread){state, id};
    }
    return count;
}

/* Frames ----------------------------------------------------------------------------------------
 */

enum { WINDOW_BYTES = 4096, SMALLEST_PAGE = 4096, RECENT_CODES = 16 };
enum { MOST_TEARS = 24, TEARS_A_TOP = 8 };

typedef struct {
    uintptr_t start, end;
    char bytes[WINDOW_BYTES];
} Window;

/* One reading of another thread's frames. From 3.11 on, a frame's callers mostly lie just below it,
 * and the `top` ones are copied at one stroke. If each were read when its turn came, a line that
 * calls a short function would have given way to a later line by then. */
typedef struct {
    Window top, other;
    const Frame *last; /* the outermost so far */
    const void *addresses[RECENT_CODES];
    PyCodeObject codes[RECENT_CODES];
} Reading;

/* With what lies below `end`, but not below `lowest`. */
static void fill(Window *window, uintptr_t lowest, uintptr_t end) {
    window->start = end - Py_MIN(end - lowest, WINDOW_BYTES);
    window->end = fht_peek(window->bytes, (void *)window->start, end - window->start) ? end : 0;
}

static bool peek_frame(Reading *reading, Frame *copy, const Frame *frame) {
    uintptr_t start = (uintptr_t)frame, end = start + offsetof(Frame, FRAME_SLOTS);
    Window *window = &reading->top;
    if (end < start) /* a torn pointer can be anything */
        return false;
    if (start < window->start || end > window->end)
        window = &reading->other;
    if (start < window->start || end > window->end)
        fill(window, start / SMALLEST_PAGE * SMALLEST_PAGE, end);
    if (window->end)
        memcpy(copy, window->bytes + (start - window->start), end - start);
    return window->end;
}

static bool peek_code(PyCodeObject *copy, const void *address) {
    return PEEK(copy, address) && ((PyObject *)copy)->ob_type == &PyCode_Type;
}

static const PyCodeObject *recent_code(Reading *reading, const void *address) {
    size_t slot = (uintptr_t)address * HASH_MULTIPLIER >> 60;
    if (reading->addresses[slot] != address)
        reading->addresses[slot] = peek_code(&reading->codes[slot], address) ? address : NULL;
    return reading->addresses[slot] ? &reading->codes[slot] : NULL;
}

/* It also fills `top`, if that is given. */
static const Frame *running_frame(KnownThread thread, Window *top) {
    PyThreadState copy;
    const Frame *frame;
    if (peek_thread(&copy, thread.state) != thread.id)
        return NULL;
#if PY_VERSION_HEX >= 0x030D0000
    frame = copy.current_frame;
#elif PY_VERSION_HEX >= 0x030B0000
    if (!copy.cframe || !PEEK(&frame, &copy.cframe->current_frame))
        return NULL;
#else
    frame = copy.frame;
#endif
#if PY_VERSION_HEX >= 0x030B0000
    if (top)
        fill(top, (uintptr_t)copy.datastack_chunk, (uintptr_t)copy.datastack_top);
#endif
    return frame;
}

bool compat_has_left_interpreter(KnownThread thread) {
#if PY_VERSION_HEX >= 0x030C0000
    PyThreadState copy;
    return peek_thread(&copy, thread.state) && !copy._status.active;
#else
    return _PyThreadState_UncheckedGet() != thread.state;
#endif
}

/* For a frame with no caller: whether it is the thread's first, and not one that has been left. */
static bool is_outermost(const Frame *frame) {
#if PY_VERSION_HEX >= 0x030C0000
    return is_entry(frame);
#elif PY_VERSION_HEX >= 0x030B0000
    return frame->owner != FRAME_OWNED_BY_GENERATOR;
#else
    return frame->f_state == FRAME_EXECUTING;
#endif
}

enum { TORN = -2, NOT_BEGUN = -1 };

/* In code units. `code` may be a copy of what is at `address`. */
static int offset_of(const Frame *frame, const PyCodeObject *code, const PyCodeObject *address) {
#if PY_VERSION_HEX < 0x030B0000
    return Py_MAX(frame->f_lasti, 0);
#else
    const char *start = address->co_code_adaptive;
#if PY_VERSION_HEX >= 0x030E0000 && defined(Py_GIL_DISABLED)
    if (frame->tlbc_index && !PEEK(&start, &code->co_tlbc->entries[frame->tlbc_index]))
        return TORN;
#endif
#if PY_VERSION_HEX >= 0x030D0000
    intptr_t offset = (intptr_t)((uintptr_t)frame->instr_ptr - (uintptr_t)start) / 2;
#else
    intptr_t offset = (intptr_t)((uintptr_t)frame->prev_instr - (uintptr_t)start) / 2;
#endif
    if (offset < -1 || offset >= ((PyVarObject *)code)->ob_size)
        return TORN;
    return offset < code->_co_firsttraceable && frame->owner != FRAME_OWNED_BY_GENERATOR ? NOT_BEGUN
                                                                                         : offset;
#endif
}

static RawFrame raw_frame(const Frame *frame, const PyCodeObject *code, const void *address) {
    uint64_t mark = (uintptr_t)code->co_name * HASH_MULTIPLIER + (uintptr_t)code->co_filename;
    mark = (mark * HASH_MULTIPLIER + (uintptr_t)code->co_linetable) * HASH_MULTIPLIER;
    mark += code->co_firstlineno;
#if PY_VERSION_HEX >= 0x030C0000
    mark += (uint64_t)code->co_version << 32;
#endif
    return (RawFrame){address, mark, offset_of(frame, code, address)};
}

/* Adds the frames from `at` outwards. False if they ended early, because one had been left. */
static bool read_chain(Reading *reading, const Frame *at, RawFrame *frames, int *count) {
    Frame frame;
    for (int steps = 0; *count < MOST_FRAMES && steps < 4 * MOST_FRAMES;
         steps++, at = frame.CALLER) {
        if (!(reading->last = at) || !peek_frame(reading, &frame, at))
            return false;
        const void *address = executable_of(&frame);
        const PyCodeObject *code = address ? recent_code(reading, address) : NULL;
        RawFrame raw = code ? raw_frame(&frame, code, address)
                            : (RawFrame){.offset = is_entry(&frame) ? NOT_BEGUN : TORN};
        if (raw.offset == TORN)
            return false;
        if (raw.offset != NOT_BEGUN)
            frames[(*count)++] = raw;
        if (!frame.CALLER)
            return is_outermost(&frame);
    }
    return true;
}

static int read_own_frames(RawFrame *frames) {
    int count = 0;
    for (FrameCursor at = compat_innermost_frame(); at.frame && count < MOST_FRAMES;
         at = compat_outer_frame(at))
        count += (frames[count] = raw_frame(at.frame, at.code, at.code)).offset >= 0;
    return count;
}

/* A generator that has just yielded has no caller. Dropping such a sample would favour the lines
 * around short calls. So the frames are kept, and put inside those that the thread has now. Among
 * generators that live for a microsecond, as json's do, most readings are torn.
 *
 * Some links between frames are on the C stack, where a later call can overwrite them with NULL. So
 * a reading is whole only if it ends at the same frame as the thread's previous one. */
int compat_read_frames(KnownThread thread, RawFrame *frames) {
    static Reading reading; /* only the sampler reads other threads */
    static const Frame *ends[MOST_SAMPLED_THREADS];
    const Frame **end = &ends[thread.id % MOST_SAMPLED_THREADS];
    if (!thread.state)
        return read_own_frames(frames);
    int count = 0;
    reading.top.end = 0;
    for (int tries = 0; tries < MOST_TEARS; tries++) {
        const Frame *innermost = running_frame(thread, tries % TEARS_A_TOP ? NULL : &reading.top);
        int kept = count, same = kept;
        reading.other.end = 0;
        memset(reading.addresses, 0, sizeof reading.addresses);
        bool has_ended = read_chain(&reading, innermost, frames, &count) || !(innermost || count);
        bool is_whole = has_ended && (count == MOST_FRAMES || reading.last == *end);
        *end = has_ended ? reading.last : *end;
        while (kept && same < count && frames[same].code != frames[kept - 1].code)
            same++;
        if (kept && same < count) { /* it is running again */
            memmove(frames + kept, frames + same + 1, (count - same - 1) * sizeof *frames);
            count -= same + 1 - kept;
        } else if (kept && !is_whole) {
            count = kept;
        }
        if (is_whole)
            return count;
    }
    return -1;
}

/* Names and lines -------------------------------------------------------------------------------
 */

static bool peek_string(StringCopy *copy, const PyObject *address) {
    PyASCIIObject *head = &copy->string._base;
    if (!PEEK(head, address) || head->ob_base.ob_type != &PyUnicode_Type || !head->state.compact ||
        head->length < 0 ||
        !(head->state.kind == 1 || head->state.kind == 2 || head->state.kind == 4))
        return false;
    size_t start = head->state.ascii ? sizeof *head : sizeof copy->string;
    head->length = Py_MIN((size_t)head->length, (sizeof *copy - start) / head->state.kind);
    return fht_peek(copy->bytes + start, (char *)address + start, head->length * head->state.kind);
}

/* A code object's line table, a piece at a time. */
typedef struct {
    const char *rest;
    Py_ssize_t left;
    int used, size;
    unsigned char piece[1024];
} LineTable;

/* -1 at the end. */
static int next_byte(LineTable *table) {
    if (table->used == table->size) {
        table->used = 0;
        table->size = Py_MIN(table->left, (Py_ssize_t)sizeof table->piece);
        if (table->size <= 0 || !fht_peek(table->piece, table->rest, table->size))
            return table->left = table->size = 0, -1;
        table->rest += table->size;
        table->left -= table->size;
    }
    return table->piece[table->used++];
}

/* An instruction that has no line of its own gets the one before it. */
#if PY_VERSION_HEX < 0x030B0000

/* Each entry is a length in bytes, and a change of line. */
static int64_t line_at(LineTable *table, int offset, int64_t line) {
    for (int64_t end = 0, length; end <= 2LL * offset && (length = next_byte(table)) >= 0;
         end += length) {
        int8_t change = next_byte(table);
        line += change == INT8_MIN ? 0 : change;
    }
    return line;
}

#else

/* An entry's first byte is the only one with the top bit, and has its form and its length. Forms 10
 * to 12 add 0 to 2 to the line. Forms 13 and 14 give the change as a number in groups of six bits.
 */
static int64_t line_at(LineTable *table, int offset, int64_t line) {
    for (int64_t end = 0, byte; end <= offset && (byte = next_byte(table)) >= 0;) {
        int form = byte >> 3 & 15;
        if (byte < 128)
            continue;
        end += 1 + (byte & 7);
        line += form >= 10 && form <= 12 ? form - 10 : 0;
        int64_t number = 0;
        for (int shift = 0; (form == 13 || form == 14) && shift < 36; shift += 6) {
            number |= ((byte = next_byte(table)) & 63) << shift;
            if (!(byte & 64))
                break;
        }
        line += number & 1 ? -(number >> 1) : number >> 1;
    }
    return line;
}

#endif

int compat_describe_frame(const RawFrame *frame, StringCopy *file, StringCopy *function) {
    PyCodeObject code;
    PyVarObject bytes;
    if (!peek_code(&code, frame->code) || !peek_string(file, code.co_filename) ||
        !peek_string(function, code.co_name) || !PEEK(&bytes, code.co_linetable) ||
        bytes.ob_base.ob_type != &PyBytes_Type)
        return -1;
    LineTable table = {((PyBytesObject *)code.co_linetable)->ob_sval, bytes.ob_size};
    int64_t line = line_at(&table, frame->offset, code.co_firstlineno);
    return Py_MAX(1, Py_MIN(line, INT32_MAX));
}

/* Context variables -----------------------------------------------------------------------------
 */

/* A context has an immutable tree of variables, whose nodes CPython declares in no header of all
 * versions. Both kinds of node have their words from the same place on. One kind has up to 16
 * pairs: a variable and its value, or NULL and a node. The other has a count there, and then 32
 * nodes. */
typedef struct {
    PyObject_HEAD const void *words[34];
} Words;

static const void *search_node(const void *address, const PyObject *variable, int *steps) {
    Words node = {0};
    PyTypeObject type;
    char name[sizeof "hamt_b"] = "";
    if (++*steps > 48 || !fht_peek(&node, address, sizeof(PyVarObject)) ||
        !PEEK(&type.tp_name, &node.ob_base.ob_type->tp_name) ||
        !fht_peek(name, type.tp_name, sizeof name - 1))
        return NULL;
    bool has_pairs = !strcmp(name, "hamt_b");
    size_t count = has_pairs ? 2 + Py_MIN((size_t)node.words[0], 32) : 32;
    if ((!has_pairs && strcmp(name, "hamt_a")) ||
        !fht_peek(&node, address, offsetof(Words, words) + count * sizeof(void *)))
        return NULL;
    for (size_t index = 2; has_pairs && index + 1 < count; index += 2)
        if (node.words[index] == variable)
            return node.words[index + 1];
    const void *found = NULL;
    for (size_t index = has_pairs ? 3 : 0; !found && index < count; index += 1 + has_pairs)
        if (node.words[index] && !(has_pairs && node.words[index - 1]))
            found = search_node(node.words[index], variable, steps);
    return found;
}

/* A context's second word is its variables, and their first is the root. */
const void *compat_peek_variable(KnownThread thread, const PyObject *variable) {
    const Words *context, *variables;
    const void *root;
    return PEEK(&context, &((PyThreadState *)thread.state)->context) && context &&
                   PEEK(&variables, &context->words[1]) && variables &&
                   PEEK(&root, &variables->words[0])
               ? search_node(root, variable, &(int){0})
               : NULL;
}
