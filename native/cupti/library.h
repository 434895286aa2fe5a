/* The CUPTI functions that mode `exact` uses, looked up at run time, and how that mode sets CUPTI
 * up. cupti_load() and cupti_is_taken() are called before CUPTI starts, without the lock in
 * control.c. */
#pragma once
#include "cupti/records.h"

typedef void (*BufferRequest)(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void (*BufferReturn)(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                             size_t used);

typedef void (*Callback)(void *data, int domain, uint32_t function, const CallbackData *);

typedef struct {
    int (*version)(uint32_t *);
    int (*subscribe)(void **, Callback, void *);
    int (*enable_callback)(uint32_t, void *, int, uint32_t);
    int (*unsubscribe)(void *);
    int (*timestamp)(uint64_t *);
    int (*set_clock)(uint64_t (*)(void));
    int (*get_thread_ids)(int *);
    int (*set_thread_ids)(int);
    int (*set_buffers)(BufferRequest, BufferReturn);
    int (*enable)(int);
    int (*enable_and_dump)(int);
    int (*disable)(int);
    int (*enable_function[3])(uint32_t, uint8_t); /* by domain; NULL before CUDA 12.5 */
    int (*function_name)(int, uint32_t, const char **);
    int (*flush)(uint32_t);
    int (*next_record)(uint8_t *, size_t, void **);
    int (*dropped)(void *, uint32_t, size_t *);
    int (*context_id)(void *, uint32_t *);
    int (*stream_id)(void *, void *, uint8_t, uint32_t *);
} Cupti;

extern Cupti cupti;

/* Returns NULL, or the reason why the library cannot be used. */
const char *cupti_load(const char *path);

/* Whether some client has subscribed, as profilers do to keep each other out. */
bool cupti_is_taken(void);

/* Start recording into these buffers, on the recorder's clock. Returns 0 or CUPTI's error. Host
 * calls come through the API callbacks, unless torch's profiler has the subscription, which it
 * never gives back. */
int cupti_start(BufferRequest request, BufferReturn complete);

/* Take host calls from CUPTI's activity records instead of the API callbacks, from here on and
 * after any later start. */
void cupti_record_calls(void);

/* Have CUPTI make a record of each existing context or device: `kind` is RECORD_CONTEXT or
 * RECORD_DEVICE. */
void cupti_send_canary(int kind);

/* Give up the subscription, and nothing else. */
void cupti_release(void);

/* Stop recording, take back all buffers, and leave CUPTI as the next client expects it. CUPTI is
 * never finalised, because that breaks existing CUDA graphs. */
void cupti_stop(void);

Role cupti_role(const ApiRecord *record);
