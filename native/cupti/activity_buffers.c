#include "cupti/activity_buffers.h"

#include <stdlib.h>
#include <string.h>

#include "base/locks.h"
#include "base/pages.h"
#include "generated/thresholds.h"
#include "store/layout.h"
#include "cupti/host_calls.h"
#include "listener/feed.h"
#include "listener/heard_calls.h"
#include "attribution/wakeup.h"

/* CUPTI clears a buffer on the launching thread, so a large buffer causes a long pause, and small
 * buffers cost more for each launch. This size holds about 2,000 launches. When CUPTI has all
 * MOST_BUFFERS, it drops further records and counts them. */
enum { BUFFER_BYTES = 512 << 10, MOST_BUFFERS = 256, WAKEUP_BUFFERS = 8 };
enum { MOST_ITEMS = 1 << 19 };
/* An orphan is GPU work whose host call has not arrived. A host call's record is made as the call
 * returns, which can be just after its work has arrived, so an orphan waits this long. */
#define ORPHAN_PATIENCE_NS SECOND
/* Starting and stopping CUPTI leave a few orphans. MANY_ORPHANS that are this old mean that host
 * calls are missing. */
#define ORPHAN_DOUBT_NS (30 * MILLISECOND)
enum { MANY_ORPHANS = 16 };
/* What this mode adds to a launch, as a share of the launching call's recorded time, so that the
 * estimate follows the host's speed. benchmarks/exact_costs.py measures both shares. */
#define CALLBACK_COST_SHARE 0.35
#define RECORDED_COST_SHARE 0.6
/* Untraced, a graph of any size is launched in about this long. CUPTI adds 1.5 µs a kernel. */
#define GRAPH_LAUNCH_NS (10 * MICROSECOND)

typedef struct {
    enum { SPARE, OUT, BACK } state;
    uint8_t *bytes;
    size_t used;
    int64_t provided_ns;
    uint64_t number; /* in the order in which CUPTI was given buffers */
} Buffer;

/* Guards the buffers' fields. CUPTI's callbacks take this lock, so it is never held across a CUPTI
 * call. */
FORK_SAFE_LOCK(pthread_mutex_t, lock);
static Buffer buffers[MOST_BUFFERS];
static uint64_t provided;
static int back;

static Item *items;
static size_t count, taken;
static int64_t stuck_ns; /* when the callback last saw a stuck thread, or 0 once it is past */

void buffers_provide(uint8_t **bytes, size_t *size, size_t *most_records) {
    *bytes = NULL;
    *size = *most_records = 0;
    pthread_mutex_lock(&lock);
    Buffer *buffer = buffers;
    while (buffer < buffers + MOST_BUFFERS && buffer->state != SPARE)
        buffer++;
    if (buffer < buffers + MOST_BUFFERS &&
        (buffer->bytes || (buffer->bytes = pages_map(BUFFER_BYTES)))) {
        buffer->state = OUT;
        buffer->provided_ns = now_ns();
        buffer->number = ++provided;
        *bytes = buffer->bytes;
        *size = BUFFER_BYTES;
    }
    pthread_mutex_unlock(&lock);
}

/* A buffer that an earlier CUPTI client provided is left alone. */
void buffers_receive(void *context, uint32_t stream, uint8_t *bytes, size_t size, size_t used) {
    pthread_mutex_lock(&lock);
    for (Buffer *buffer = buffers; buffer < buffers + MOST_BUFFERS; buffer++)
        if (buffer->state == OUT && buffer->bytes == bytes) {
            buffer->state = BACK;
            buffer->used = used;
            if (++back == WAKEUP_BUFFERS)
                sem_post(&attribution_wakeup);
            break;
        }
    pthread_mutex_unlock(&lock);
}

static int route_of(const CopyRecord *copy) {
    switch (copy->direction) {
    case COPY_TO_DEVICE:
    case COPY_TO_ARRAY:
        return copy->from == MEMORY_PAGEABLE ? ROUTE_PAGEABLE_UP : ROUTE_PINNED_UP;
    case COPY_TO_HOST:
    case COPY_ARRAY_TO_HOST:
        return copy->to == MEMORY_PAGEABLE ? ROUTE_PAGEABLE_DOWN : ROUTE_PINNED_DOWN;
    default:
        return copy->direction == COPY_TO_PEER   ? ROUTE_PEER
               : copy->direction == COPY_ON_HOST ? ROUTE_ON_HOST
                                                 : ROUTE_ON_DEVICE;
    }
}

static Item work(int kind, int64_t start, int64_t end, uint64_t stream, uint32_t correlation) {
    bool finished = start > 0 && end >= start;
    return (Item){.kind = kind,
                  .start_ns = finished ? start : 0,
                  .end_ns = finished ? end : 0,
                  .at_ns = now_ns() + ORPHAN_PATIENCE_NS,
                  .stream = stream,
                  .correlation = correlation};
}

/* A thread that was inside a CUDA call when CUPTI stopped can lose the start times of all its later
 * calls. */
static Item host_call(Role role, int64_t start, int64_t end, uint32_t thread,
                      uint32_t correlation) {
    return (Item){.kind = end > 0 && end >= start ? role : ROLE_NONE,
                  .untimed = start <= 0,
                  .start_ns = start > 0 ? start : end,
                  .end_ns = end,
                  .at_ns = end,
                  .thread = thread,
                  .device = UNKNOWN_DEVICE,
                  .correlation = correlation};
}

static Item with_cost(Item item, double share) {
    item.added_ns = earlier(item_length(&item), LONGEST_LAUNCH_NS) * share;
    if (item.kind == ROLE_GRAPH_LAUNCH)
        item.added_ns = later(item.added_ns, item_length(&item) - GRAPH_LAUNCH_NS);
    return item;
}

static Item read_call(const ApiRecord *call) {
    Item item =
        host_call(cupti_role(call), call->start, call->end, call->thread, call->correlation);
    item.is_record = true;
    return with_cost(item, RECORDED_COST_SHARE);
}

static Item read_overhead(const OverheadRecord *record) {
    bool loads = record->cause == OVERHEAD_COMPILER || record->cause == OVERHEAD_MODULE_LOADING ||
                 record->cause == OVERHEAD_FUNCTION_LOADING;
    Role role = loads ? ROLE_LOAD : record->cause == OVERHEAD_QUEUE_FULL ? ROLE_WAIT : ROLE_NONE;
    return host_call(record->object == OBJECT_THREAD ? role : ROLE_NONE, record->start, record->end,
                     record->thread, 0);
}

/* The item's kind is ROLE_NONE if the record is of no use. */
static Item read_record(const void *record) {
    const KernelRecord *kernel = record;
    const CopyRecord *copy = record;
    Item item = {0};
    switch (*(const uint32_t *)record) {
    case RECORD_KERNEL:
        item = work(WORK_KERNEL, kernel->start, kernel->end,
                    stream_key(kernel->context, kernel->stream), kernel->correlation);
        item.device = kernel->device;
        item.detail = kernel_name_number(&process_attribution.names, kernel->name);
        return item;
    case RECORD_MEMSET:
        item = work(WORK_MEMSET, copy->start, copy->end, stream_key(copy->context, copy->stream),
                    copy->correlation);
        item.device = copy->device;
        return item;
    case RECORD_COPY:
    case RECORD_PEER_COPY:
        item = work(WORK_COPY, copy->start, copy->end, stream_key(copy->context, copy->stream),
                    copy->kind == RECORD_COPY ? copy->correlation : copy->peer_correlation);
        item.device = copy->device;
        item.detail = copy->bytes;
        item.route = route_of(copy);
        return item;
    case RECORD_DRIVER:
    case RECORD_RUNTIME:
    case RECORD_INTERNAL_LAUNCH:
        return read_call(record);
    case RECORD_CONTEXT:
    case RECORD_DEVICE:
        return (Item){.kind = ROLE_CANARY};
    case RECORD_OVERHEAD:
        return read_overhead(record);
    }
    return item;
}

static bool append(Item item) {
    if (count == MOST_ITEMS || !(items = items ?: pages_map(MOST_ITEMS * sizeof *items)))
        return false;
    items[count++] = item;
    return true;
}

static void read_buffer(const Buffer *buffer, Records *records) {
    for (void *record = NULL; cupti.next_record(buffer->bytes, buffer->used, &record) == 0;) {
        Item item = read_record(record);
        item.order = buffer->number * BUFFER_BYTES + ((uint8_t *)record - buffer->bytes);
        if (item.kind == ROLE_CANARY)
            records->canary = true;
        else if (item.kind != ROLE_NONE)
            records->batch.dropped += !append(item);
    }
}

static void read_buffers(Records *records) {
    Batch *batch = &records->batch;
    Buffer *arrived[MOST_BUFFERS];
    int arrivals = 0;
    pthread_mutex_lock(&lock);
    for (Buffer *buffer = buffers; buffer < buffers + MOST_BUFFERS; buffer++) {
        if (buffer->state == BACK)
            arrived[arrivals++] = buffer;
        if (buffer->state == OUT && buffer->provided_ns <= batch->horizon_ns) {
            batch->horizon_ns = buffer->provided_ns;
            batch->complete = false;
        }
    }
    back = 0;
    pthread_mutex_unlock(&lock);
    for (int index = 0; index < arrivals; index++) {
        read_buffer(arrived[index], records);
        pthread_mutex_lock(&lock);
        arrived[index]->state = SPARE;
        pthread_mutex_unlock(&lock);
    }
}

/* Each call takes its place by its own end, as CUPTI's records do. */
static void read_heard_calls(Records *records) {
    Unread unread = heard_calls_unread();
    records->batch.dropped += unread.dropped;
    if (host_calls_take_stuck() && !cupti_records_calls)
        stuck_ns = now_ns();
    records->is_stuck = stuck_ns;
    for (uint64_t position = unread.first; position < unread.past; position++) {
        HeardCall *call = heard_call_at(position);
        Item item = host_call(call->role, call->start_ns, call->end_ns, call->thread,
                              cupti_records_calls ? 0 : call->correlation);
        item.notes = call->notes;
        if (call->work || call->form == FORM_STREAM_WAIT || call->form == FORM_CONTEXT_WAIT)
            item.device = call->device;
        if (call->role)
            records->batch.dropped += !append(with_cost(item, CALLBACK_COST_SHARE));
        heard_call_drop_inspection(call); /* it may have begun in mode auto */
    }
    heard_calls_release_before(unread.past);
}

static int by_correlation(const void *left, const void *right) {
    const Item *a = left, *b = right;
    return ORDER(a->correlation, b->correlation) ?: ORDER(a->order, b->order);
}

static int by_time(const void *left, const void *right) {
    const Item *a = left, *b = right;
    return ORDER(a->at_ns, b->at_ns)
               ?: ORDER(a->correlation, b->correlation)
               ?: ORDER(a->kind >= WORK_KERNEL, b->kind >= WORK_KERNEL)
               ?: ORDER(a->start_ns, b->start_ns);
}

/* Match work to its host call among the items of one correlation id, which are in CUPTI's order.
 * Usually there is one host call. But a thread that was inside a call when CUPTI stopped can be
 * stuck with that call's correlation id for good. Its work then belongs to the next host call,
 * because a call's record is made as the call returns. */
static void join_alike(Item *first, Item *past) {
    const Item *call = NULL;
    int calls = 0;
    for (Item *item = first; item < past; item++)
        if (item->kind < WORK_KERNEL)
            call = calls++ ? NULL : item;
    while (past-- > first)
        if (past->kind < WORK_KERNEL) {
            call = past;
        } else if (call) {
            past->at_ns = call->at_ns;
            past->thread = call->thread;
        }
}

/* Give all work the thread and the time of its host call. */
static void join(void) {
    if (cupti_records_calls)
        count = host_calls_link(items, count);
    qsort(items, count, sizeof *items, by_correlation);
    for (size_t first = 0, past; first < count; first = past) {
        for (past = first; past < count && items[past].correlation == items[first].correlation;)
            past++;
        if (items[first].correlation)
            join_alike(items + first, items + past);
    }
    qsort(items, count, sizeof *items, by_time);
}

static bool has_orphans(int64_t horizon_ns) {
    int orphans = 0;
    for (const Item *item = items; item < items + count; item++)
        orphans += item->kind == WORK_KERNEL && !item->thread && item->end_ns &&
                   item->end_ns < horizon_ns - ORPHAN_DOUBT_NS;
    return orphans >= MANY_ORPHANS;
}

/* Heard calls have no order among CUPTI's records. So a stuck thread's work
 * is matched to none of them, and may yet be matched to a later call. */
static bool all_work_is_joined(void) {
    for (const Item *item = items; item < items + count; item++)
        if (item->kind >= WORK_KERNEL && !item->thread)
            return false;
    return true;
}

Records buffers_take(int64_t flushed_ns) {
    if (taken)
        memmove(items, items + taken, (count -= taken) * sizeof *items);
    size_t dropped = 0, waiting = count;
    Records records = {.batch = {.horizon_ns = flushed_ns, .complete = true}};
    Batch *batch = &records.batch;
    read_buffers(&records);
    read_heard_calls(&records);
    if (cupti.dropped(NULL, 0, &dropped) == RESULT_OK)
        batch->dropped += dropped;
    if (count > waiting)
        join();
    for (taken = 0; taken < count && items[taken].at_ns <= batch->horizon_ns;)
        taken++;
    batch->is_doubtful = records.is_stuck || has_orphans(batch->horizon_ns);
    if (stuck_ns && batch->horizon_ns > stuck_ns && all_work_is_joined())
        stuck_ns = 0;
    batch->items = items;
    batch->count = taken;
    return records;
}

void buffers_clear(void) {
    pthread_mutex_lock(&lock);
    for (Buffer *buffer = buffers; buffer < buffers + MOST_BUFFERS; buffer++) {
        if (buffer->state != OUT)
            pages_unmap(buffer->bytes, BUFFER_BYTES);
        *buffer = (Buffer){0};
    }
    back = 0;
    pthread_mutex_unlock(&lock);
    pages_unmap(items, MOST_ITEMS * sizeof *items);
    items = NULL;
    count = taken = stuck_ns = 0;
}
