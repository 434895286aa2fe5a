/* The extension's Python objects. _native.pyi says what each is for. All are used with the GIL. */
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "core/budget.h"
#include "cuda/device_span.h"
#include "bindings/python/freelist.h"

typedef struct {
    PyObject_HEAD Store cells;
    Stats process;
    PyObject *children;  /* as a Node's. The tree empties them all when it is retired */
    uint64_t generation; /* see evidence.h */
    uint32_t regions;    /* the greatest owner so far */
    Latest latest[2];
    int64_t origin_ns;
    int64_t to_epoch_ns; /* what to add to the clock, to count from 1970 */
    int64_t running;     /* calls that are open and not suspended, on all threads */
} StoreObject;

typedef struct {
    PyObject_HEAD StoreObject *store; /* owned */
    PyObject *children; /* dict: a Region's ident -> Node. Nodes of one path share it */
    PyObject *place;    /* the tree's own record */
    Stats stats;
    int64_t entries, exits;
    CallRate rate;
    /* Where its latest call was, if that was on a default stream. See reuse_previous_stream(). */
    Device *device;
    uint64_t thread;
} Node;

typedef struct {
    PyObject_HEAD PyObject *spec; /* keeps the user's stream object alive */
    PyObject *ident;              /* str, borrowed from the spec */
    int device;
    bool has_stream, sync, root, declared;
    CUstream stream;
    int64_t every; /* 0 for "auto" */
    int64_t warmup, interval_ns;
    /* Where its latest call without a key was filed. Both are borrowed from that store's tree. */
    struct {
        uint64_t generation;
        PyObject *siblings;
        Node *node;
    } latest;
} Site;

typedef struct Call Call;

typedef struct {
    PyObject_HEAD Site *site;
    PyObject *key;   /* str or None */
    PyObject *ident; /* the site's, or a tuple of that and the key */
    double flops, bytes;
    Call *open;      /* owned: this object's open calls, newest first */
    int64_t skipped; /* entries since the newest of those that recorded nothing */
    Call *inner;     /* owned: while suspended, the call that was current inside */
} Region;

/* One pass through a region. */
struct Call {
    PyObject_HEAD Node *node; /* owned */
    Call *parent;             /* owned: what was current at entry */
    uint64_t thread;
    /* These start as zero. */
    Region *region;         /* borrowed; NULL once the call is closed */
    PyObject *stream_owner; /* owned: keeps a library's current stream alive */
    PyObject *range;        /* owned: what the session's begin_range gave, or NULL */
    int64_t host_ns, children_ns, cost_ns;
    uint64_t log_number; /* in mode exact, the number of the call that its work belongs to */
    int running_children;
    float weight;        /* as in an Exit */
    bool has_log_number; /* that number is its own */
    bool nested;         /* its time counts as a child's in `parent` */
    bool running;        /* open and not suspended */
    bool abandoned;      /* closed while not current, so contexts may still point at it */
    bool overlapped, recursive, warmup, first, shared, failed;
    /* These are set as it opens. */
    void *context; /* compared, never followed: tells one task from another */
    Call *next_open;
    int64_t skipped_before, entered_ns, since_ns;
    Span span;
};

extern PyTypeObject StoreType, NodeType, SiteType, RegionType, CallType, RegionCacheType;

/* The module's state. */
typedef struct {
    bool on;
    StoreObject *store; /* owned; NULL until the first call, and after a reset or a fork */
    bool nvtx;
    PyObject *hooks; /* the Session of recording/session.py */
} Recorder;

extern Recorder recorder;

/* hooks.c. Those that return int give -1 only for an interrupt that the program must see. */
int hooks_find_node(Node *parent, Region *region, Node **node);
int hooks_tell_news(const Device *device);
int hooks_begin_range(const Node *node, PyObject **range);
void hooks_end_range(PyObject *range); /* takes the reference */
bool hooks_in_own_work(void);
void hooks_set_own_work(bool is_own);
void hooks_forget_devices(void);
void hooks_forget(void);

/* No fault of ours reaches the program, but what its signal handlers raise in our code does. */
RARE int absorb_error(void);

/* Leaving a region never raises: deliver such an exception to the main thread just afterwards. */
RARE void raise_later(void);

/* streams.c. `owner`, if it is set, has to outlive the call. */
int streams_current(int ordinal, CUstream *stream, PyObject **owner);
void streams_forget(void);

/* current.c. `thread` is the caller's own. The call is borrowed from the context. */
int current_init(void);
Call *current_call(const PyThreadState *thread);
void set_current(const PyThreadState *thread, Call *call);

static inline Call *skip_abandoned(Call *call) {
    while (call && unlikely(call->abandoned))
        call = call->parent;
    return call;
}

/* region_types.c */
PyObject *region_new(Site *site, PyObject *key, double flops, double bytes);
PyObject *region_enter(Region *region, PyObject *const *args, Py_ssize_t count);
PyObject *region_exit(Region *region, PyObject *const *args, Py_ssize_t count);

/* aim.c. Both choose the device and the stream, and return -1 for an interrupt. The second also
 * says whether `every` has chosen the call. */
int select_stream(Call *call, Span *span, const Site *site, int device);
int select_stream_at_entry(Call *call, const Site *site, int device, bool *chosen);

/* aim.c. Until when a call that has just been entered wants the marker's every sample, or 0. */
int64_t dense_sampling_until(const Call *call);

/* express.c */
PyObject *use_fastpath(PyObject *module, PyObject *wrapper);

/* reading.c */
PyObject *store_read(StoreObject *store, PyObject *unused);

/* with_methods.c */
int add_with_methods(void);

/* filing.c. `now` is when the call ended. */
void host_stats_add(Call *call, const Region *region, int untimed, int64_t now);
void describe_ended_call(EndedCall *ended, const Call *call, const Region *region, int64_t now);

/* It is inside a call of its own region, or was suspended, and so gives no evidence. */
static inline bool is_unclassified(const Call *call, int64_t now) {
    return call->recursive || now - call->entered_ns > call->host_ns;
}

/* call.c */
int call_enter(Region *region, int device);
void call_exit(Region *region, bool failed);
void call_cancel(Region *region);
void call_suspend(Region *region);
void call_resume(Region *region, bool as_current);
void call_abandon_all(Region *region);
int call_record(Region *region, int64_t host_ns, int64_t device_ns);
