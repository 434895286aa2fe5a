#include "stacks/profile_rows.h"

#include "base/clock.h"
#include "stacks/stack_table.h"
#include "store/device_stats.h"

/* Beyond three quarters of these, a new row loses its region and its kernel, and at last its stack
 * too. Rows with none of the three are few. */
enum { MOST_ROWS = 3 << 14, ROW_SLOTS = 1 << 16 };

struct ProfileCells {
    ProfileRow *slots[ROW_SLOTS];
    Cell *open;
    int count;
};

static ProfileRow **slot_for(ProfileCells *cells, RowKey key) {
    uint64_t hash = (uint64_t)key.region << 44 ^ (uint64_t)key.kernel << 28 ^ key.stack << 8;
    uint32_t slot = (hash ^ key.doing << 1 ^ key.on_main) * HASH_MULTIPLIER >> 48;
    for (const ProfileRow *row; (row = cells->slots[slot]); slot = (slot + 1) % ROW_SLOTS)
        if (row->stack == key.stack && row->region == key.region && row->kernel == key.kernel &&
            row->doing == key.doing && row->on_main == key.on_main)
            break;
    return &cells->slots[slot];
}

/* NULL if there is no such store any more, or no memory. */
static ProfileRow *row_for(ProfileAim aim, RowKey key) {
    Stats *process = aim.process;
    if (!process || !device_stats_is_current(aim.generation))
        return NULL;
    ProfileCells *cells = process->profile_cells ?: calloc(1, sizeof *cells);
    if (!(process->profile_cells = cells))
        return NULL;
    if (cells->count >= MOST_ROWS / 4 * 3 && !*slot_for(cells, key))
        key.region = key.kernel = 0;
    if (cells->count >= MOST_ROWS && !*slot_for(cells, key))
        key.stack = 0;
    ProfileRow **slot = slot_for(cells, key);
    if (*slot)
        return *slot;
    stack_store(key.stack, process->store, aim.generation);
    if (cells->count % ROWS_A_CELL == 0)
        cells->open = store_new_cell(process->store, KIND_PROFILE, PROCESS, 0, 0);
    *slot = &cells->open->rows[cells->count++ % ROWS_A_CELL];
    **slot = (ProfileRow){key.stack, key.region, key.kernel, key.doing, key.on_main};
    return *slot;
}

static void add(ProfileAim aim, ProfileRow *row, int64_t from_ns, int64_t at_ns, int64_t ns) {
    int64_t origin_ns = aim.process->origin_ns;
    if (!row->ns)
        row->first_ns = later(0, from_ns - origin_ns);
    row->last_ns = later(row->last_ns, at_ns - origin_ns);
    row->ns += ns;
}

void profile_add_time(ProfileAim aim, RowKey key, int64_t at_ns, int64_t ns, int64_t entered_ns) {
    device_stats_lock();
    ProfileRow *row = ns > 0 ? row_for(aim, key) : NULL;
    if (row) {
        row->count += !row->count || row->last_ns <= entered_ns - aim.process->origin_ns;
        row->first_visit_ns += row->count == 1 ? ns : 0;
        add(aim, row, at_ns - ns, at_ns, ns);
    }
    device_stats_unlock();
}

void profile_add_watched(ProfileAim aim, RowKey key, int64_t ns, bool is_idle) {
    device_stats_lock();
    ProfileRow *row = ns > 0 ? row_for(aim, key) : NULL;
    if (row) {
        row->watched_ns += ns;
        row->idle_ns += is_idle ? ns : 0;
    }
    device_stats_unlock();
}

void profile_add_kernel(ProfileAim aim, RowKey key, int64_t at_ns, int64_t ns) {
    ProfileRow *row = row_for(aim, key);
    if (row) {
        row->count++;
        add(aim, row, at_ns, at_ns, ns);
    }
}
