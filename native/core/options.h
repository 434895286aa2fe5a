/* What the user asked to have timed. A binding fills these in, and keeps them alive until the call
 * has been closed. docs/api.md says what each option means. */
#pragma once
#include "base/text.h"
#include "cuda/device_span.h"

/* A place in the user's code: a name, and the options that are the same for all its calls. */
typedef struct {
    Text name, module;
    Text file; /* with `line`, where it was defined; no text if that is where it is entered */
    int line;
    int device; /* an ordinal, DEVICE_CURRENT or DEVICE_HOST */
    CUstream stream;
    bool has_stream, sync, root;
    bool declared;  /* a GPU or a stream was named */
    bool is_native; /* it is entered from C, C++ or Fortran, or through NVTX */
    bool is_hook;   /* it is a library's routine, and no region of the user's */
    int64_t every;  /* 0 for "auto" */
    int64_t warmup, interval_ns;
    /* The tree's answer for the latest call without a key. It starts as zero, and is guarded by the
     * host lock. The pointers are valid while `generation` is the current recording's. */
    struct {
        uint64_t generation;
        const struct Path *parent;
        struct Node *node;
    } cached;
} Site;

/* What is known of a BLAS call's matrices. */
typedef struct {
    bool reuses_matrix, adds_to_result;
} Operands;

typedef struct {
    Site *site;
    Text key;
    double flops, bytes;      /* negative when not given */
    const Operands *operands; /* or NULL */
} CallOptions;
