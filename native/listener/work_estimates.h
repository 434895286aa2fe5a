/* How long each kind of GPU work takes, from the launches that mode `auto` has inspected, and which
 * launches to inspect next. Launches are of one kind if they are from the same region, of the same
 * kernel, and of about the same size. Any thread may call these functions. */
#pragma once
#include "listener/driver_calls.h"

typedef struct Estimate Estimate;

/* The share of wall time that inspections may take. */
extern _Atomic double inspection_budget;

/* A number for the region that the calling thread is in, or 0. */
extern _Thread_local uint32_t launching_region;

typedef struct {
    Estimate *estimate; /* NULL for a copy or a memset that is too small to be worth inspecting */
    bool inspects;
    bool is_first_launch;
    /* Reading the stack costs too much for each launch. So a launch is taken to come from where the
     * latest one of its kind did whose stack was read. */
    bool reads_stack;
    uint32_t origin; /* as given to estimate_set_origin(), or 0 */
} Choice;

Choice estimates_choose(const Queued *work, bool may_inspect, int64_t now);

void estimate_set_origin(Estimate *estimate, uint32_t origin);

/* A new kernel may now get the handle of a former one. */
void estimates_note_unload(void);

/* A launch that was chosen gave no measurement. */
void estimate_retry(Estimate *estimate);

/* `ns` is 0 if the events showed nothing. `cost_ns` is what they added to the launch. */
void estimate_learn(Estimate *estimate, double ns, double cost_ns);

/* The expected duration, or 0 if no launch of this kernel has been measured. */
double estimate_ns(const Estimate *estimate);

/* For work without an Estimate. */
double estimate_small_ns(int kind, int route, uint64_t size);

/* As from kernel_name_number(). Needs the lock in control.c. */
uint32_t estimate_name_number(Estimate *estimate);

/* For tests: forget all, and start the random choices over. No launch may be under way. */
void estimates_reset(void);
