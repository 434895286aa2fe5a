/* Gives a process with no interpreter its settings, its store file and its record in that file.
 * With an interpreter, it looks after a recording that native code opens before Python does. */
#pragma once
#include "core/call.h"
#include "core/store_file.h"

/* Whether BLAS calls are being recorded. */
EXPORTED extern atomic_bool fht_has_blas_hooks;

/* NULL until NVTX ranges are asked for, and then NVTX_HEARD or NVTX_TAKEN. */
EXPORTED extern const char *_Atomic fht_nvtx_outcome;

/* Read the settings and get ready for CUDA's start, unless Python will do that. This is done as
 * the library is loaded, except where `run --blas` loads it into every process. */
void process_begin_early(void);

/* Whether calls can be recorded now. The first call reads the settings, and any call opens a
 * recording if there is none. `cursor` is the calling thread's. */
bool process_prepare(const Cursor *cursor);

/* Act on what CUDA and the listener have done. `device` is that of a call being entered, or NULL.
 */
void process_follow_cuda(const Device *device);

/* What only an interpreter knows or can do. None needs its lock, unless it says so. */
typedef struct {
    const Cursor *(*cursor)(void); /* the calling thread's */
    bool (*is_in_own_work)(void);  /* the thread is running the package's own Python code */
    /* For NVTX ranges. */
    bool (*can_run)(void);               /* the thread holds the lock, and may use the next two */
    Call *(*enter)(const CallOptions *); /* NULL if nothing is recorded */
    void (*leave)(Call *);
    void *(*held_by)(Call *); /* or NULL. Whoever else leaves the call passes this to the next */
    void (*release_later)(void *);
} Interpreter;

/* NULL until one takes over the settings, the notices and the exit. */
extern const Interpreter *_Atomic interpreter;
EXPORTED void fht_process_hand_over(const Interpreter *to);

/* As store_file_aim(). The rest is for the record of a recording that is opened here. */
EXPORTED int fht_process_aim(StoreAim aim, const char *mode, bool is_worker);
