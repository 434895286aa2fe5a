/* Copies the stretches that were asked for into the store, as clips, once all their spans have come
 * in. Any thread may do so. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Cut the clips that are complete. No more GPU work will come from before `heard_until_ns`; 0 takes
 * that time from clips_note_heard(). With `is_urgent`, the others are cut too, for the time being.
 * It takes device_stats_lock. Returns whether it cut any. */
bool clips_cut(int64_t heard_until_ns, bool is_urgent);
