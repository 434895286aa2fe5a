#include "stacks/stack_table.h"

#include <pthread.h>

#include "base/clock.h"

enum { MOST_FUNCTIONS = 1 << 14, CACHED_FRAMES = 1 << 13, SHORT_STACK = 12 };
/* The cells that functions' names may take. A quarter of them are kept for the user's own. */
enum { NAME_CELLS = MOST_FUNCTIONS - 1, LIBRARIES_NAME_CELLS = NAME_CELLS / 4 * 3 };

/* Function 0 stands for all that found no room. */
typedef struct {
    uint64_t hash, file_hash;
    char *json;
    uint64_t published; /* the generation of the latest store that has it */
    uint8_t owner;
} Function;

typedef struct {
    uint32_t line;
    uint16_t function;
} Line;

typedef struct {
    uint32_t caller;
    Line line;
    uint64_t published;
} Stack;

typedef struct {
    uint64_t key;
    Line line;
    uint32_t meetings;
} CachedFrame;

const FrameReader *_Atomic frame_reader;

/* Guards all below, but an entry never changes once it has a number. Its `published` is guarded by
 * device_stats_lock. No other lock is taken inside this one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Function functions[MOST_FUNCTIONS] = {{.owner = CODE_PLUMBING}};
static Stack stacks[MOST_STACKS];
static uint16_t function_slots[2 * MOST_FUNCTIONS], stack_slots[2 * MOST_STACKS];
static int function_count, stack_count, name_cells;
static CachedFrame cache[CACHED_FRAMES];

static uint16_t function_number(const Place *place, int owner) {
    uint64_t hash = (place->file.hash * HASH_MULTIPLIER + place->function.hash) * HASH_MULTIPLIER;
    uint32_t slot = (hash >> 32) % (2 * MOST_FUNCTIONS);
    for (; function_slots[slot]; slot = (slot + 1) % (2 * MOST_FUNCTIONS))
        if (functions[function_slots[slot]].hash == hash)
            return function_slots[slot];
    int room = (owner == CODE_USERS ? NAME_CELLS : LIBRARIES_NAME_CELLS) - name_cells;
    char *json = room > 0 ? place_as_json(place) : NULL;
    if (!json)
        return 0;
    name_cells += 1 + strlen(json) / NAME_BYTES;
    functions[++function_count] = (Function){hash, place->file.hash, json, .owner = owner};
    return function_slots[slot] = function_count;
}

/* Code that is made and freed in a loop can get the same address and mark each time. So a frame is
 * read anew at its 2nd, 4th, 8th... meeting, and the count starts again if it has changed. */
static Line line_of(const FrameReader *reader, const RawFrame *frame) {
    static Place place;
    uint64_t key = (((uintptr_t)frame->code ^ frame->mark) * HASH_MULTIPLIER + frame->offset) *
                   HASH_MULTIPLIER;
    CachedFrame *cached = &cache[(key >> 32) % CACHED_FRAMES];
    uint32_t meetings = cached->key == key ? ++cached->meetings : 1;
    if (meetings & (meetings - 1))
        return cached->line;
    int owner = reader->describe(frame, &place);
    if (owner < 0) {
        cached->key = 0;
        return (Line){0};
    }
    uint16_t function = function_number(&place, owner);
    Line line = {function ? place.line : 0, function};
    bool is_same = cached->line.function == function && cached->line.line == line.line;
    *cached = (CachedFrame){key, line, is_same ? meetings : 1};
    return line;
}

/* 0 if the stack is new, and the table has `limit` stacks already. */
static uint32_t extend(uint32_t caller, Line line, int limit) {
    uint64_t hash = ((uint64_t)caller << 40 ^ (uint64_t)line.function << 24 ^ line.line);
    uint32_t slot = (hash * HASH_MULTIPLIER >> 40) % (2 * MOST_STACKS);
    for (; stack_slots[slot]; slot = (slot + 1) % (2 * MOST_STACKS)) {
        const Stack *known = &stacks[stack_slots[slot]];
        if (known->caller == caller && known->line.function == line.function &&
            known->line.line == line.line)
            return stack_slots[slot];
    }
    if (stack_count >= limit)
        return 0;
    stacks[++stack_count] = (Stack){caller, line};
    return stack_slots[slot] = stack_count;
}

/* Under a frame that stands for the rest: the innermost frame of the user's, and inside it the
 * first frame of each file. Those tell the line and the cause. */
static uint32_t shortened(const Line *lines, int count) {
    int index = 0;
    while (index < count - 1 && functions[lines[index].function].owner != CODE_USERS)
        index++;
    uint32_t stack = extend(0, (Line){0}, MOST_STACKS - 1), longer;
    for (uint64_t kept = 0, file = 0; index >= 0 && kept < SHORT_STACK; index--) {
        if (file == functions[lines[index].function].file_hash)
            continue;
        if (!(longer = extend(stack, lines[index], MOST_STACKS / 4 * (kept++ ? 3 : 4) - 1)))
            break;
        stack = longer;
        file = functions[lines[index].function].file_hash;
    }
    return stack;
}

static uint32_t number(const FrameReader *reader, const RawFrame *frames, int count) {
    static Line lines[MOST_FRAMES];
    for (int index = 0; index < count; index++)
        lines[index] = line_of(reader, &frames[index]);
    uint32_t stack = count == MOST_FRAMES ? extend(0, (Line){0}, MOST_STACKS - 1) : 0;
    for (int index = count - 1; index >= 0; index--)
        if (!(stack = extend(stack, lines[index], MOST_STACKS / 2)))
            return shortened(lines, count);
    return stack;
}

uint32_t stack_number(const FrameReader *reader, const RawFrame *frames, int count) {
    pthread_mutex_lock(&lock);
    uint32_t stack = number(reader, frames, count);
    pthread_mutex_unlock(&lock);
    return stack;
}

SELDOM uint32_t stack_of_caller(void) {
    static RawFrame frames[MOST_FRAMES];
    const FrameReader *reader = frame_reader;
    if (!reader)
        return 0;
    pthread_mutex_lock(&lock);
    uint32_t stack = number(reader, frames, reader->read_frames((KnownThread){0}, frames));
    pthread_mutex_unlock(&lock);
    return stack;
}

void stack_store(uint32_t stack, Store *store, uint64_t generation) {
    static struct {
        Cell *cell;
        uint64_t generation;
        int used;
    } open;
    for (; stack && stacks[stack].published != generation; stack = stacks[stack].caller) {
        stacks[stack].published = generation;
        Line line = stacks[stack].line;
        Function *function = &functions[line.function];
        if (function->json && function->published != generation)
            store_add_name(store, KIND_FUNCTION, line.function, function->json);
        function->published = generation;
        if (open.generation != generation || open.used == STACKS_A_CELL)
            open = (typeof(open)){store_new_cell(store, KIND_STACKS, PROCESS, 0, 0), generation};
        StackRecord *record = &open.cell->stacks[open.used++];
        *record = (StackRecord){0, stacks[stack].caller, line.line, line.function, function->owner};
        __atomic_store_n(&record->number, stack, __ATOMIC_RELEASE);
    }
}

void stack_table_lock(void) {
    pthread_mutex_lock(&lock);
}

void stack_table_unlock(void) {
    pthread_mutex_unlock(&lock);
}
