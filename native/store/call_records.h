/* Keeps records of single calls, for traces: the latest calls of a process, and the slowest calls
 * of each region. */
#pragma once
#include "store/store.h"

typedef struct {
    Cell *cells[LATEST_CALLS / CALLS_A_CELL];
    unsigned next;
} Latest;

typedef struct {
    Cell *cells[SLOWEST_CALLS / CALLS_A_CELL];
    int64_t scores[SLOWEST_CALLS]; /* a call's time plus one; 0 where there is none yet */
    int weakest;
} Slowest;

static inline CallRecord *record_at(Store *store, Cell **cells, unsigned index) {
    Cell **cell = &cells[index / CALLS_A_CELL];
    if (!*cell)
        *cell = store_new_cell(store, KIND_CALLS, 0, 0, 0);
    return &(*cell)->calls[index % CALLS_A_CELL];
}

static inline void latest_add(Latest *latest, Store *store, const CallRecord *call) {
    *record_at(store, latest->cells, latest->next++ % LATEST_CALLS) = *call;
}

static inline void slowest_offer(Slowest *slowest, Store *store, const CallRecord *call,
                                 uint64_t ns) {
    if (ns < (uint64_t)slowest->scores[slowest->weakest])
        return;
    *record_at(store, slowest->cells, slowest->weakest) = *call;
    slowest->scores[slowest->weakest] = ns + (ns < INT64_MAX);
    for (int index = 0; index < SLOWEST_CALLS; index++)
        if (slowest->scores[index] < slowest->scores[slowest->weakest])
            slowest->weakest = index;
}
