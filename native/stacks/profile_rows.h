/* The profile's sums in the store: one row for each stack, region and thing that a thread did. Any
 * thread may call these functions. They take device_stats_lock. */
#pragma once
#include "store/region_stats.h"

/* Where rows go. Nothing is stored if the generation is no longer the current one. */
typedef struct {
    Stats *process;
    uint64_t generation;
} ProfileAim;

/* As in a ProfileRow. */
typedef struct {
    uint32_t stack, region;
    uint16_t kernel;
    uint8_t doing, on_main;
} RowKey;

/* The thread did that until `at_ns`, for `ns`. It has had that stack since `entered_ns`. */
void profile_add_time(ProfileAim aim, RowKey key, int64_t at_ns, int64_t ns, int64_t entered_ns);

/* For time that has been added: whether the GPU had work then. */
void profile_add_watched(ProfileAim aim, RowKey key, int64_t ns, bool is_idle);

/* The caller holds device_stats_lock, and has found the generation current. */
void profile_add_kernel(ProfileAim aim, RowKey key, int64_t at_ns, int64_t ns);
