#define _GNU_SOURCE
#include "core/settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/thresholds.h"
#include "base/warn.h"
#include "core/budget.h"
#include "core/host_lock.h"
#include "cuda/readback_thread.h"
#include "cupti/work_estimates.h"

atomic_bool fht_is_on;

void fht_configure(Settings settings) {
    host_lock();
    budget_share = settings.budget;
    host_unlock();
    device_stats_set_thresholds((Thresholds){settings.ratio, settings.gap_ms * 1e6});
    sampler_enabled = settings.sampled;
    inspection_budget = settings.budget;
    fht_is_on = settings.on;
}

/* A variable's value without outer spaces, to be freed. NULL if it is unset or empty. */
static char *variable(const char *name) {
    const char *start = getenv(name) ?: "";
    while (isspace((unsigned char)*start))
        start++;
    size_t size = strlen(start);
    while (size && isspace((unsigned char)start[size - 1]))
        size--;
    return size ? strndup(start, size) : NULL;
}

static bool is_one_of(const char *word, const char *const *choices) {
    while (*choices && strcasecmp(word, *choices))
        choices++;
    return *choices;
}

#define WORDS_OF(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Only Python starts CUPTI, so mode auto is mode sampled here. */
static void read_mode(Settings *settings) {
    char *mode = variable("FHELIUM_TRACE_MODE");
    if (mode && is_one_of(mode, WORDS_OF("off", "events", "sampled", "auto"))) {
        settings->on = strcasecmp(mode, "off");
        settings->sampled = is_one_of(mode, WORDS_OF("sampled", "auto"));
    } else if (mode) {
        print_warning("FHELIUM_TRACE_MODE is ignored: without Python it must be 'off', 'events' or "
                      "'sampled', not '%s'.",
                      mode);
    }
    free(mode);
}

static void read_number(const char *name, double above, double *value) {
    char *text = variable(name), *end = NULL;
    double number = text ? strtod(text, &end) : 0;
    if (text && !*end && number > above && number < 1e200)
        *value = number;
    else if (text)
        print_warning("%s is ignored: it must be a number above %g, not '%s'.", name, above, text);
    free(text);
}

Settings settings_from_environment(void) {
    Settings settings = {true, true, DEFAULT_RATIO, DEFAULT_GAP_MS, DEFAULT_BUDGET};
    read_mode(&settings);
    read_number("FHELIUM_TRACE_RATIO", 1, &settings.ratio);
    read_number("FHELIUM_TRACE_GAP_MS", 0, &settings.gap_ms);
    return settings;
}

static char *joined(const char *start, const char *rest) {
    char *path;
    return start && asprintf(&path, "%s%s", start, rest) >= 0 ? path : NULL;
}

static char *below_home(const char *rest) {
    struct passwd entry, *user = NULL;
    char strings[4096];
    if (!getenv("HOME"))
        getpwuid_r(getuid(), &entry, strings, sizeof strings, &user);
    return joined(user ? user->pw_dir : getenv("HOME"), rest);
}

static char *default_directory(void) {
    const char *cache = getenv("XDG_CACHE_HOME");
    return cache && *cache == '/' ? joined(cache, "/fhelium_trace")
                                  : below_home("/.cache/fhelium_trace");
}

char *settings_output_directory(bool *is_default) {
    char *output = variable("FHELIUM_TRACE_OUTPUT"), *directory = NULL;
    *is_default = !output || is_one_of(output, WORDS_OF("1", "true", "yes", "on"));
    if (*is_default)
        directory = default_directory();
    else if (output[0] == '~' && (output[1] == '/' || !output[1]))
        directory = below_home(output + 1);
    else if (!is_one_of(output, WORDS_OF("0", "false", "no", "off", "none")))
        directory = strdup(output);
    free(output);
    return directory;
}
