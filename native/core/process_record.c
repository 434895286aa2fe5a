#define _GNU_SOURCE
#include "core/process_record.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "core/settings.h"
#include "core/store_file.h"

enum { ATTRIBUTE_MAJOR = 75, ATTRIBUTE_MINOR = 76 };

static const char *const VARIABLES[] = {"CUDA_LAUNCH_BLOCKING", "CUDA_VISIBLE_DEVICES",
                                        "MKL_NUM_THREADS", "OMP_NUM_THREADS",
                                        "OPENBLAS_NUM_THREADS"};

static void write_string(FILE *file, const char *before, const char *string) {
    fputs(before, file);
    text_write_json(file, text_of_string(string));
}

static void write_cpu(FILE *file) {
    char line[256], model[256] = "";
    FILE *cpus = fopen("/proc/cpuinfo", "re");
    while (cpus && !*model && fgets(line, sizeof line, cpus))
        sscanf(line, "model name : %255[^\n]", model);
    if (cpus)
        fclose(cpus);
    write_string(file, ",\"cpu\":{\"model\":", *model ? model : NULL);
    fputc('}', file);
}

static void write_gpus(FILE *file) {
    fputs(",\"cuda\":{\"devices\":[", file);
    for (int ordinal = 0, count = driver_device_count(); ordinal < count; ordinal++) {
        char name[256] = "";
        size_t memory = 0;
        int major = 0, minor = 0;
        cuda.device_name(name, sizeof name - 1, ordinal);
        cuda.device_memory(&memory, ordinal);
        cuda.device_attribute(&major, ATTRIBUTE_MAJOR, ordinal);
        cuda.device_attribute(&minor, ATTRIBUTE_MINOR, ordinal);
        write_string(file, ordinal ? ",{\"name\":" : "{\"name\":", name);
        fprintf(file, ",\"index\":%d,\"total_memory_bytes\":%zu,\"compute_capability\":[%d,%d]}",
                ordinal, memory, major, minor);
    }
    fputs("]}", file);
}

static void write_resources(FILE *file) {
    cpu_set_t cores;
    fputs(",\"resources\":{", file);
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        fprintf(file, "\"usable_cores\":%d,", CPU_COUNT(&cores));
    fputs("\"environment\":{", file);
    const char *separator = "";
    for (size_t index = 0; index < sizeof VARIABLES / sizeof *VARIABLES; index++)
        if (getenv(VARIABLES[index])) {
            write_string(file, separator, VARIABLES[index]);
            write_string(file, ":", getenv(VARIABLES[index]));
            separator = ",";
        }
    fputs("}}", file);
}

/* The fields that data/checks.py requires. The arguments are left out: they may hold secrets. */
static void write_record(FILE *file, int64_t epoch_ns, const ProcessRecord *record) {
    Settings settings = settings_in_force();
    char started[32], host[256] = "";
    struct tm time;
    gmtime_r(&(time_t){epoch_ns / SECOND}, &time);
    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%S", &time);
    gethostname(host, sizeof host - 1);
    fprintf(file, "{\"id\":\"%016llx\",\"pid\":%d,\"started\":\"%s.%03d+00:00\"",
            (unsigned long long)store_file_id(), getpid(), started,
            (int)(epoch_ns % SECOND / MILLISECOND));
    write_string(file, ",\"hostname\":", host);
    write_string(file, ",\"command\":[", program_invocation_name);
    write_string(file, "],\"mode\":", record->mode);
    write_string(file, ",\"mode_reason\":", record->mode_reason);
    fprintf(file, ",\"ratio\":%.17g,\"gap_ms\":%.17g,\"worker\":%s,\"blas\":%s", settings.ratio,
            settings.gap_ms, record->is_worker ? "true" : "false",
            record->has_blas_hooks ? "true" : "false");
    if (record->nvtx)
        write_string(file, ",\"nvtx\":", record->nvtx);
    if (record->is_heard_late)
        fputs(",\"heard_late\":true", file);
    if (record->age_ns)
        fprintf(file, ",\"age_ns\":%lld,\"ended\":true", (long long)record->age_ns);
    if (record->launcher.rank < 0)
        fputs(",\"rank\":null", file);
    else
        fprintf(file, ",\"rank\":%ld", record->launcher.rank);
    if (record->launcher.has_others && record->launcher.size < 0)
        fputs(",\"launch_size\":null", file);
    else if (record->launcher.has_others)
        fprintf(file, ",\"launch_size\":%ld", record->launcher.size);
    write_cpu(file);
    write_gpus(file);
    write_resources(file);
    fputs(",\"recorder\":\"native\",\"versions\":{}}", file);
}

void process_record_save(Recording *recording, const ProcessRecord *record) {
    int64_t epoch_ns = recording->origin_ns + recording->to_epoch_ns;
    char *json = WRITTEN_TO(file, write_record(file, epoch_ns, record));
    if (json)
        fht_recording_describe(recording, json, strlen(json));
    free(json);
}
