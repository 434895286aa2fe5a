#include "listener/item_spans.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "generated/thresholds.h"
#include "store/clip_requests.h"
#include "store/clips.h"
#include "store/spans.h"
#include "store/step_choice.h"

/* A batch can be larger than the ring of spans, so clips are cut within it too. */
enum { SPANS_AT_ONCE = 64, ITEMS_A_CUT = RING_SPANS / 8 };

static const uint8_t DOINGS[WORK_KERNEL] = {
    [ROLE_WAIT] = DOING_WAITING,        [ROLE_COPY] = DOING_COPYING,
    [ROLE_ASYNC_COPY] = DOING_COPYING,  [ROLE_STAGING] = DOING_COPYING,
    [ROLE_ALLOCATE] = DOING_ALLOCATING, [ROLE_FREE] = DOING_ALLOCATING,
    [ROLE_LOAD] = DOING_LOADING};
static const uint8_t KINDS[] = {[WORK_KERNEL] = SPAN_KERNEL,
                                [WORK_MEMSET] = SPAN_MEMSET,
                                [WORK_COPY] = SPAN_COPY,
                                [WORK_GRAPH] = SPAN_GRAPH};

static int64_t heard_from_ns, heard_until_ns;
static uint32_t main_thread;
static bool estimates;

void item_spans_begin(bool is_estimate) {
    main_thread = getpid();
    heard_from_ns = heard_until_ns = now_ns();
    clips_note_heard(heard_from_ns, heard_until_ns, estimates = is_estimate);
}

/* A launch's notes have its stack, and any other call's have its line. What autograd launches for
 * the main thread's backward() counts as that thread's. */
static SpanRecord span_of_work(const Item *work, const Item *call, int64_t now) {
    if (!work->end_ns)
        return (SpanRecord){work->at_ns, later(now, work->at_ns), .kind = SPAN_UNKNOWN};
    bool is_copy = work->kind == WORK_COPY;
    bool has_notes = call && call->correlation == work->correlation &&
                     is_copy != (call->kind == ROLE_LAUNCH || call->kind == ROLE_GRAPH_LAUNCH);
    Notes notes = has_notes && (is_copy || call->notes.has_stack) ? call->notes : (Notes){0};
    return (SpanRecord){work->start_ns,
                        work->end_ns,
                        work->at_ns,
                        is_copy ? notes.source : notes.stack,
                        work->detail > UINT32_MAX ? 0 : work->detail,
                        !is_copy && notes.on_main ? main_thread : work->thread,
                        .stream = work->stream * HASH_MULTIPLIER >> 48,
                        .kind = KINDS[work->kind],
                        .doing = is_copy ? work->route : 0,
                        .device = work->device};
}

/* Returns how many, at most two. A launch has none: its work's span says when it was. */
static int spans_of_call(const Item *call, SpanRecord *spans) {
    if (!DOINGS[call->kind] || call->start_ns <= 0)
        return 0;
    spans[0] = spans[1] = (SpanRecord){call->start_ns,
                                       call->end_ns,
                                       call->end_ns,
                                       call->notes.source,
                                       .thread = call->thread,
                                       .kind = SPAN_CUDA_CALL,
                                       .doing = DOINGS[call->kind]};
    spans[1].start_ns = call->end_ns;
    spans[1].moment_ns = spans[1].end_ns += (int64_t)call->notes.hashing_ns;
    spans[1].doing = DOING_HASHING;
    return 1 + (call->notes.hashing_ns >= LEAST_SPAN_NS);
}

static void cut_until(int64_t until_ns, bool is_last) {
    clips_note_heard(heard_from_ns, heard_until_ns = later(heard_until_ns, until_ns), estimates);
    clips_cut(0, is_last);
}

void item_spans_add(const Batch *batch) {
    SpanRecord spans[SPANS_AT_ONCE];
    int count = 0;
    int64_t until_ns = earlier(batch->horizon_ns, batch->now_ns);
    if ((batch->has_unknown_work || batch->dropped || batch->is_doubtful) &&
        heard_until_ns < until_ns)
        spans[count++] = (SpanRecord){heard_until_ns, until_ns, .kind = SPAN_UNKNOWN};
    const Item *call = NULL;
    for (size_t index = 0; index < batch->count; index++) {
        const Item *item = &batch->items[index];
        if (item->kind >= WORK_KERNEL)
            spans[count++] = span_of_work(item, call, batch->now_ns);
        else
            count += spans_of_call(call = item, spans + count);
        bool cuts = index % ITEMS_A_CUT == ITEMS_A_CUT - 1;
        if (count >= SPANS_AT_ONCE - 1 || cuts) {
            steps_add(spans, count);
            count = 0;
        }
        if (cuts)
            cut_until(item->at_ns - 1, false);
    }
    steps_add(spans, count);
    cut_until(until_ns, batch->horizon_ns == INT64_MAX);
}
