#include "listener/feed.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "listener/item_spans.h"

#define AUTOGRAD_NAME "pt_autograd"

Attribution process_attribution;
SampleLog process_samples;

static bool is_autograds(uint32_t thread) {
    char path[64], name[sizeof AUTOGRAD_NAME] = "";
    snprintf(path, sizeof path, "/proc/self/task/%u/comm", thread);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool is_named = file >= 0 && read(file, name, sizeof name - 1) > 0;
    if (file >= 0)
        close(file);
    return is_named && !strcmp(name, AUTOGRAD_NAME);
}

void feed_begin(bool source_estimates) {
    process_attribution.is_estimate = source_estimates;
    process_attribution.samples = &process_samples;
    process_attribution.threads.main_id = getpid();
    process_attribution.threads.is_autograds = is_autograds;
    attribution_reset(&process_attribution, &region_log);
    item_spans_begin(source_estimates);
}

void feed_batch(Batch batch) {
    process_attribution.limits = device_stats_thresholds();
    batch.now_ns = now_ns();
    attribute(&process_attribution, &region_log, &batch);
    item_spans_add(&batch);
}
