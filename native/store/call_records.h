/* Keeps records of single calls, for traces: the latest calls of a process, and the slowest calls
 * of each region. */
#pragma once
#include "store/store.h"

typedef struct {
    Cell *cells[LATEST_CALLS / CALLS_A_CELL];
    unsigned next;
} Latest;

/* Chooses the places of the slowest calls. Of equal ones, the earlier stays. */
typedef struct {
    int64_t scores[SLOWEST_CALLS]; /* a call's time plus one; 0 where there is none yet */
    int weakest;
} TopTimes;

typedef struct {
    Cell *cells[SLOWEST_CALLS / CALLS_A_CELL];
    TopTimes top;
} Slowest;

static inline bool top_times_admit(const TopTimes *top, uint64_t ns) {
    return ns >= (uint64_t)top->scores[top->weakest];
}

/* Returns the place that an admitted call takes. */
static inline int top_times_add(TopTimes *top, uint64_t ns) {
    int place = top->weakest;
    top->scores[place] = ns + (ns < INT64_MAX);
    for (int index = 0; index < SLOWEST_CALLS; index++)
        if (top->scores[index] < top->scores[top->weakest])
            top->weakest = index;
    return place;
}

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
    if (top_times_admit(&slowest->top, ns))
        *record_at(store, slowest->cells, top_times_add(&slowest->top, ns)) = *call;
}
