#include "attribution/profile_accounts.h"

#include "store/device_stats.h"

void sample_log_add(SampleLog *log, Sample sample) {
    if (log->tail - log->head < WAITING_SAMPLES) {
        log->ring[log->tail % WAITING_SAMPLES] = sample;
        log->tail++;
    }
}

/* The GPU's idleness is booked only to threads that could have given it work. */
void profile_watch(SampleLog *log, const GpuTime *time, Threads *threads, int64_t known_from_ns,
                   int64_t horizon_ns) {
    for (; log->head != log->tail; log->head++) {
        const Sample *sample = &log->ring[log->head % WAITING_SAMPLES];
        int64_t busy_ns;
        if (sample->at_ns >= horizon_ns)
            return;
        if (sample->at_ns > known_from_ns && threads_feeds_gpu(threads, sample->thread) &&
            gpu_time_busy_within(time, sample->at_ns, sample->at_ns + 1, &busy_ns))
            profile_add_watched(sample->aim, sample->key, sample->ns, !busy_ns);
    }
}

void profile_add_launch(KernelNames *names, const LogEntry *process, const Launch *launch,
                        Owners owners) {
    const Item *call = launch->call;
    if (!call || (call->kind != ROLE_LAUNCH && call->kind != ROLE_GRAPH_LAUNCH) ||
        !call->notes.has_stack || !process->stats)
        return;
    const CallActivity *owner = owners.own ?: owners.backward_caller;
    RowKey key = {call->notes.stack, owner ? owner->opened.owner : 0, .doing = DOING_KERNEL,
                  .on_main = call->notes.on_main};
    device_stats_lock();
    for (const Item *work = launch->work; work < launch->past; work++)
        if ((work->kind == WORK_KERNEL || work->kind == WORK_GRAPH) &&
            device_stats_is_current(process->generation)) {
            key.kernel = work->kind == WORK_KERNEL ? work->detail : 0;
            kernel_name_store(names, key.kernel, process->stats->store, process->generation);
            profile_add_kernel((ProfileAim){process->stats, process->generation}, key, call->at_ns,
                               item_length(work));
        }
    device_stats_unlock();
}
