/* The listener. It runs on the program's threads, around each driver function of interest. It notes
 * the call in heard_calls.h, and inspects some of the launches and copies. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/export.h"

/* As driver_hooks_install(). One thread at a time may call it. */
const char *listener_install(const char *library);

/* NULL, unless CUDA has started behind the hooks. Then much else may pass them too. */
const char *listener_bypass(void);

/* Launches are inspected only while the first is set and the second is 0. */
extern atomic_bool listener_inspects;
EXPORTED extern atomic_int fht_inspection_pauses;

/* If they are set: called when cuInit has succeeded, and before a reset destroys our events, as
 * many C programs do at their end. */
extern void (*_Atomic after_cuda_init)(void), (*_Atomic before_device_reset)(void);

/* Whether it is certain that no graph is being captured. */
bool listener_rules_out_captures(void);

/* Whether it is certain that no stream waits for the host, or is held by a thread's copy. */
bool listener_rules_out_holds(void);

/* A number that changes whenever a stream may have been given something to do or to wait for. It is
 * 0 while that could go unheard or into a graph, or a copy holds a stream. */
uint64_t listener_work_serial(void);

/* The calling thread enters (1) or leaves (-1) a function that plans. */
void listener_note_planning(int change);

/* A thread's latest CUDA call. It is read while that thread runs, so it may be torn. */
typedef struct {
    int64_t start_ns, end_ns;
    uint32_t planning_stack; /* where it began to plan, unless it has launched since; else 0 */
    uint8_t role;
    bool is_inside, is_first_launch, is_in_planner;
} CallerState;

/* Any thread may ask about any other, or about whichever called last. */
enum { LATEST_CALLER = 0 };
CallerState listener_caller_state(uint32_t thread);

/* Inside a driver call: give the call the number that CUPTI's records of its work will have. */
void listener_correlate(uint32_t correlation);

/* For tests: forget the captures and the holds that have been heard. */
void listener_reset(void);
