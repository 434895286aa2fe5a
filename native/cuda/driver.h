/* The few CUDA driver calls that the recorder makes, looked up at run time. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/export.h"

typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;

enum { CUDA_SUCCESS = 0, CUDA_DEINITIALIZED = 4, CUDA_NOT_READY = 600 };
enum { CUDA_CONTEXT_IS_DESTROYED = 709 };
enum { STREAM_BLOCKING = 0, STREAM_NON_BLOCKING = 1 };
enum { EVENT_TIMING = 0 };
enum { CAPTURE_MODE_RELAXED = 2 };

#define STREAM_LEGACY ((CUstream)1)
#define STREAM_PER_THREAD ((CUstream)2)

typedef struct {
    atomic_bool loaded; /* set last: the other fields may be used once this is true */
    bool reads_quickly; /* event_elapsed takes 0.1 µs (from CUDA 12.8 on), not 2.7 µs */
    atomic_int failure;
    int (*version)(int *);
    int (*device_count)(int *);
    int (*device_name)(char *, int, int);
    int (*device_memory)(size_t *, int);
    int (*device_attribute)(int *, int, int);
    int (*primary_state)(int, unsigned *, int *);
    int (*primary_retain)(CUcontext *, int);
    int (*context_current)(CUcontext *);
    int (*context_device)(int *);
    int (*context_push)(CUcontext);
    int (*context_pop)(CUcontext *);
    int (*context_synchronize)(void);
    int (*context_id)(CUcontext, unsigned long long *); /* NULL before CUDA 12 */
    int (*stream_create)(CUstream *, unsigned);
    int (*stream_context)(CUstream, CUcontext *);
    int (*stream_is_capturing)(CUstream, int *);
    int (*exchange_capture_mode)(int *);
    int (*pointer_attributes)(unsigned, int *, void **, uint64_t);
    int (*function_name)(const char **, const void *); /* these two are NULL before CUDA 12.3 */
    int (*kernel_name)(const char **, const void *);
    int (*event_create)(CUevent *, unsigned);
    int (*event_record)(CUevent, CUstream);
    int (*event_query)(CUevent);
    int (*event_elapsed)(float *, CUevent, CUevent);
} Driver;

extern Driver cuda;
extern bool cuda_forbidden; /* in a child forked from a process that had used CUDA */

/* Loading the library does not initialise CUDA. */
EXPORTED bool fht_load_driver(const char *library);

/* True for CUDA_SUCCESS. Any other result turns device timing off for the process. */
static inline bool driver_ok(int result) {
    int none = 0;
    if (result != CUDA_SUCCESS)
        atomic_compare_exchange_strong(&cuda.failure, &none, result);
    return result == CUDA_SUCCESS;
}

/* The error that turned device timing off, or 0. Any thread may ask. */
static inline int driver_failure(void) {
    return atomic_load_explicit(&cuda.failure, memory_order_relaxed);
}

/* 0 until CUDA has started. */
int driver_device_count(void);

/* Set while driver_query() runs, so that the listener does not take it for the program's. */
extern _Thread_local bool driver_query_is_ours;

/* cuEventQuery, for an event of ours. */
int driver_query(CUevent event);

/* What cuEventQuery would return, after up to `patience_ns`. It breaks no thread's capture. */
int driver_poll(CUevent event, int64_t patience_ns);

/* The ordinal of the context's device, or -1. */
int context_ordinal(CUcontext context);

/* For the handle that a launch is given. NULL if the driver does not say. */
const char *driver_kernel_name(const void *handle);

void driver_forget(void);

static inline bool is_capture_error(int result) {
    return result >= 900 && result <= 908;
}
