/* A cell of the live store. fhelium_trace/data/layout.py has the numbers, and what they mean. */
#pragma once
#include "generated/layout.h"

typedef struct {
    CellHeader header;
    union {
        char text[PAYLOAD_BYTES];
        uint16_t narrow[NARROW_COUNTS];
        uint64_t words[WORDS];
        double sums[WORDS];
        Window window;
        CallRecord calls[CALLS_A_CELL];
        RankingEntry ranked[RANKED_A_CELL];
        NamePiece name;
        LineEntry line;
        SlowRecord slow[SLOW_CALLS_A_CELL];
        StackRecord stacks[STACKS_A_CELL];
        ProfileRow rows[ROWS_A_CELL];
        ClipHead clip;
        struct {
            uint64_t serial;
            SpanRecord spans[SPANS_A_CELL];
        };
    };
} Cell;

_Static_assert(sizeof(Cell) == CELL_BYTES, "a payload has outgrown its cell");
