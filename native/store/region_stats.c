#include "store/region_stats.h"

#include <stdlib.h>

enum { NARROW_PAGES = BUCKETS / NARROW_COUNTS + 1, WIDE_PAGES = BUCKETS / WORDS + 1 };

/* A bucket's count is kept in 16 bits. What does not fit is added to a second, 64-bit count, and
 * the reader sums the two. No count is ever moved, so a killed process loses none. */
struct Histogram {
    Cell *summary;
    Cell **wide;
    Cell *narrow[NARROW_PAGES];
};

static inline int shift_of(int64_t value) {
    return 63 - HALF_BUCKET_BITS - __builtin_clzll(value | 1 << HALF_BUCKET_BITS);
}

static inline Cell *page_of(Stats *stats, Cell **pages, int kind, int series, int part) {
    if (!pages[part])
        pages[part] = store_new_cell(stats->store, kind, stats->owner, series, part);
    return pages[part];
}

/* Add `count` evenly spaced values from `low` to `high`, all of one bucket. */
static inline void add_run(Stats *stats, int series, int64_t low, int64_t high, uint64_t count) {
    Histogram *histogram = stats->histograms[series];
    if (!histogram) {
        if (!(histogram = stats->histograms[series] = calloc(1, sizeof *histogram)))
            return;
        page_of(stats, &histogram->summary, KIND_SUMMARY, series, 0);
    }
    uint64_t *summary = histogram->summary->words;
    unsigned __int128 total = (unsigned __int128)summary[SUMMARY_TOTAL_HIGH] << 64;
    total +=
        summary[SUMMARY_TOTAL_LOW] + (count == 1 ? (unsigned __int128)(uint64_t)low
                                                 : ((unsigned __int128)low + high) * count / 2);
    summary[SUMMARY_TOTAL_LOW] = (uint64_t)total;
    summary[SUMMARY_TOTAL_HIGH] = (uint64_t)(total >> 64);
    if (~(uint64_t)low > summary[SUMMARY_INVERTED_MIN])
        summary[SUMMARY_INVERTED_MIN] = ~(uint64_t)low;
    if ((uint64_t)high > summary[SUMMARY_MAX])
        summary[SUMMARY_MAX] = high;

    int shift = shift_of(high);
    unsigned bucket = (shift << HALF_BUCKET_BITS) + (high >> shift);
    Cell *page = page_of(stats, histogram->narrow, KIND_NARROW, series, bucket / NARROW_COUNTS);
    uint16_t *narrow = &page->narrow[bucket % NARROW_COUNTS];
    if (*narrow + count <= UINT16_MAX) {
        *narrow += count;
    } else if (histogram->wide || (histogram->wide = calloc(WIDE_PAGES, sizeof(Cell *)))) {
        page = page_of(stats, histogram->wide, KIND_WIDE, series, bucket / WORDS);
        page->words[bucket % WORDS] += count;
    }
}

void stats_add(Stats *stats, int series, int64_t value_ns) {
    add_run(stats, series, value_ns, value_ns, 1);
}

static inline CallRecord *record_at(Store *store, Cell **cells, unsigned index) {
    Cell **cell = &cells[index / CALLS_A_CELL];
    if (!*cell)
        *cell = store_new_cell(store, KIND_CALLS, 0, 0, 0);
    return &(*cell)->calls[index % CALLS_A_CELL];
}

static inline void slowest_offer(Slowest *slowest, Store *store, const CallRecord *call,
                                 uint64_t ns) {
    if (top_times_admit(&slowest->top, ns))
        *record_at(store, slowest->cells, top_times_add(&slowest->top, ns)) = *call;
}

void stats_add_call(Stats *stats, int series, const CallRecord *call, Latest *latest) {
    int64_t value_ns = series == SERIES_HOST ? call->host_ns : call->device_ns;
    stats_add(stats, series, value_ns);
    ClockHistory *history = &stats->histories[series];
    if (history->timeline || (history->timeline = timeline_new(stats->store, stats->owner, series)))
        timeline_add(history->timeline, call->ended_ns, value_ns);
    *record_at(stats->store, latest->cells, latest->next++ % LATEST_CALLS) = *call;
    slowest_offer(&history->by_host, stats->store, call, call->host_ns);
    if (series == SERIES_DEVICE)
        slowest_offer(&history->by_device, stats->store, call, value_ns);
}

/* Works a bucket at a time, so an hour's stall at a microsecond's interval stays cheap. */
void stats_add_corrected(Stats *stats, int64_t value_ns, int64_t interval_ns) {
    stats_add(stats, SERIES_CORRECTED, value_ns);
    for (int64_t high = value_ns - interval_ns; high >= interval_ns;) {
        int shift = shift_of(high);
        int64_t bucket_floor = high >> shift << shift;
        int64_t floor = bucket_floor > interval_ns ? bucket_floor : interval_ns;
        int64_t steps = (high - floor) / interval_ns;
        int64_t low = high - steps * interval_ns;
        add_run(stats, SERIES_CORRECTED, low, high, steps + 1);
        high = low - interval_ns;
    }
}

void stats_free(Stats *stats) {
    free(stats->activity_cells);
    free(stats->line_cells);
    free(stats->profile_cells);
    free(stats->clip_cells);
    free(stats->histories[SERIES_HOST].timeline);
    free(stats->histories[SERIES_DEVICE].timeline);
    for (int series = 0; series < SERIES_COUNT; series++) {
        if (stats->histograms[series])
            free(stats->histograms[series]->wide);
        free(stats->histograms[series]);
    }
}
