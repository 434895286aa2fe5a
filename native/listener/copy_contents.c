#include "listener/copy_contents.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "base/locks.h"
#include "base/pages.h"
#include "listener/hash_budget.h"

typedef struct {
    uint64_t low, high;
} Digest;

typedef struct {
    Digest digest;
    uint32_t source; /* 0 while the slot is free */
} Sighting;

enum { SIGHTINGS = 4096, SPOTS = 8, SPOT_BYTES = 64 };

static Digest (*_Atomic hash)(const void *, size_t);

/* Guards the sightings, `unfinished` and hash_budget.c. It is the innermost lock, and is never held
 * while hashing. */
FORK_SAFE_LOCK(pthread_mutex_t, lock);
static Sighting uploads[SIGHTINGS], downloads[SIGHTINGS], spot_checks[SIGHTINGS];
static bool has_matched[SIGHTINGS]; /* by line: some upload of its was needless */
/* Around all the downloads that may still be writing to host memory. */
static struct {
    uintptr_t start, end;
    CUcontext context; /* these two are 0 if they are on several */
    uint64_t stream_key;
    int64_t latest_ns;
} unfinished;

/* Held while a download is hashed after its own call, when another thread could free it. */
FORK_SAFE_LOCK(pthread_mutex_t, freeing_lock);
static _Atomic uint64_t frees;
static _Thread_local struct {
    HostCopy copy;
    uint32_t source; /* 0 if there is no download to hash */
    uint64_t frees;
} awaited;

bool fht_contents_load(const char *library) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    void *function = handle ? dlsym(handle, "XXH3_128bits") : NULL;
    if (function)
        hash = (Digest (*)(const void *, size_t))function;
    return function;
}

static bool is_same(const Sighting *sighting, Digest digest) {
    return sighting->source && !memcmp(&sighting->digest, &digest, sizeof digest);
}

/* Only the first upload after a download is a round trip. Any more are repeats. */
static void judge_upload(Notes *notes, Digest digest, bool is_comparable) {
    Sighting *download = &downloads[digest.low % SIGHTINGS];
    Sighting *upload = &uploads[(digest.low + notes->source) % SIGHTINGS];
    if (is_same(download, digest)) {
        notes->contents = CONTENTS_RETURNED;
        notes->origin = download->source;
        download->source = 0;
    } else if (is_same(upload, digest) && upload->source == notes->source) {
        notes->contents = CONTENTS_REPEATED;
    } else {
        notes->contents = is_comparable ? CONTENTS_NEW : CONTENTS_FIRST;
    }
    *upload = (Sighting){digest, notes->source};
    has_matched[notes->source % SIGHTINGS] |= notes->contents >= CONTENTS_REPEATED;
}

/* A few pieces cannot show that the bytes are unchanged, but they can show that they are not. So
 * real batches are not taken to be like the dummy ones that were hashed before them. */
static void spot_check(Notes *notes, const HostCopy *copy) {
    char pieces[SPOTS][SPOT_BYTES] = {0};
    uint64_t length = copy->size < SPOT_BYTES ? copy->size : SPOT_BYTES;
    for (int spot = 0; spot < SPOTS; spot++)
        memcpy(pieces[spot], copy->bytes + (copy->size - length) * spot / (SPOTS - 1), length);
    Digest digest = hash(pieces, sizeof pieces);
    pthread_mutex_lock(&lock);
    Sighting *former = &spot_checks[(digest.low + notes->source) % SIGHTINGS];
    notes->looks_repeated = is_same(former, digest) && former->source == notes->source;
    *former = (Sighting){digest, notes->source};
    pthread_mutex_unlock(&lock);
}

static void inspect(Notes *notes, const HostCopy *copy, uint32_t source) {
    int64_t start_ns = now_ns();
    Digest digest = hash(copy->bytes, copy->size);
    int64_t end_ns = now_ns();
    notes->hashing_ns += end_ns - start_ns;
    pthread_mutex_lock(&lock);
    bool is_comparable = hash_budget_spend(copy->size, end_ns - start_ns, end_ns);
    if (copy->is_upload)
        judge_upload(notes, digest, is_comparable);
    else
        downloads[digest.low % SIGHTINGS] = (Sighting){digest, source};
    pthread_mutex_unlock(&lock);
}

/* A strided copy could be anywhere. */
static void add_unfinished(const HostCopy *copy) {
    uintptr_t start = (uintptr_t)copy->bytes, end = copy->bytes ? start + copy->size : UINTPTR_MAX;
    bool is_first = !unfinished.end;
    unfinished.start = is_first || start < unfinished.start ? start : unfinished.start;
    unfinished.end = end > unfinished.end ? end : unfinished.end;
    unfinished.stream_key =
        is_first || unfinished.stream_key == copy->stream_key ? copy->stream_key : 0;
    unfinished.context = is_first || unfinished.context == copy->context ? copy->context : NULL;
    unfinished.latest_ns = now_ns();
}

static bool may_be_unfinished(const HostCopy *copy) {
    uintptr_t start = (uintptr_t)copy->bytes;
    return start < unfinished.end && start + copy->size > unfinished.start;
}

/* A copy that goes into a graph reads nothing yet. */
static bool has_run(const HostCopy *copy) {
    int is_capturing = 0;
    return cuda.stream_is_capturing(copy->stream, &is_capturing) == CUDA_SUCCESS && !is_capturing;
}

/* Pinned memory can be mapped for the GPU alone, in pieces of at least this size. */
static bool cpu_may_read(const HostCopy *copy) {
    enum { PIECE_BYTES = 2 << 20 };
    for (uint64_t offset = 0; copy->is_pinned && offset < copy->size; offset += PIECE_BYTES)
        if (!is_readable(copy->bytes + offset))
            return false;
    return !copy->is_pinned || is_readable(copy->bytes + copy->size - 1);
}

/* A thread with no line of its own, like JAX's, may leave filling its buffer to the stream. */
void contents_note_copy(Notes *notes, const HostCopy *copy) {
    if (!hash)
        return;
    bool is_awaited = !copy->is_upload && !copy->is_finished;
    pthread_mutex_lock(&lock);
    bool is_settled = copy->bytes && copy->size && notes->source &&
                      !(copy->is_upload && copy->is_pinned && may_be_unfinished(copy));
    bool is_chosen =
        is_settled && hash_budget_choose(copy->size, notes->source, copy->is_upload, now_ns());
    bool is_checked =
        is_settled && copy->is_upload && (is_chosen || has_matched[notes->source % SIGHTINGS]);
    if (is_awaited)
        add_unfinished(copy);
    pthread_mutex_unlock(&lock);
    if (!(is_chosen || is_checked) || !has_run(copy) || !cpu_may_read(copy))
        return;
    if (is_checked)
        spot_check(notes, copy);
    if (is_awaited)
        awaited = (typeof(awaited)){*copy, notes->source, frees};
    else if (is_chosen)
        inspect(notes, copy, notes->source);
}

void contents_note_wait(Notes *notes, CUcontext context, uint64_t stream_key, int64_t start_ns) {
    pthread_mutex_lock(&lock);
    bool ends_all =
        stream_key ? stream_key == unfinished.stream_key : context && context == unfinished.context;
    if (ends_all && unfinished.latest_ns <= start_ns)
        unfinished.end = 0;
    pthread_mutex_unlock(&lock);
    bool ends_own =
        stream_key ? stream_key == awaited.copy.stream_key : context == awaited.copy.context;
    if (!awaited.source || !ends_own || !hash || pthread_mutex_trylock(&freeing_lock))
        return;
    if (awaited.frees == frees)
        inspect(notes, &awaited.copy, awaited.source);
    pthread_mutex_unlock(&freeing_lock);
}

void contents_forget_download(void) {
    awaited.source = 0;
}

SELDOM void contents_note_free(void) {
    pthread_mutex_lock(&freeing_lock);
    frees++;
    pthread_mutex_unlock(&freeing_lock);
}

void contents_begin_run(void) {
    pthread_mutex_lock(&lock);
    hash_budget_reset();
    pthread_mutex_unlock(&lock);
}

void contents_reset(void) {
    pthread_mutex_lock(&lock);
    hash = NULL;
    memset(uploads, 0, sizeof uploads);
    memset(downloads, 0, sizeof downloads);
    memset(spot_checks, 0, sizeof spot_checks);
    memset(has_matched, 0, sizeof has_matched);
    unfinished.end = 0;
    hash_budget_reset();
    pthread_mutex_unlock(&lock);
}
