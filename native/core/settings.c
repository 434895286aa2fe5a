#define _GNU_SOURCE
#include "core/settings.h"

#include <ctype.h>
#include <math.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "generated/environment.h"
#include "base/files.h"
#include "generated/thresholds.h"
#include "base/warn.h"
#include "core/budget.h"
#include "core/host_lock.h"
#include "core/sampler.h"
#include "listener/work_estimates.h"
#include "store/device_stats.h"

atomic_bool fht_is_on;
static Settings in_force; /* guarded by the host lock */

void fht_configure(Settings settings) {
    host_lock();
    in_force = settings;
    budget_share = settings.budget;
    host_unlock();
    device_stats_set_thresholds((Thresholds){settings.ratio, settings.gap_ms * 1e6});
    sampling_budget = inspection_budget = settings.budget;
    fht_is_on = settings.on;
}

Settings settings_in_force(void) {
    host_lock();
    Settings settings = in_force;
    host_unlock();
    return settings;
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

/* The choice that `word` is in any case, or NULL. */
static const char *one_of(const char *word, const char *const *choices) {
    while (*choices && strcasecmp(word, *choices))
        choices++;
    return *choices;
}

#define WORDS_OF(...) ((const char *const[]){__VA_ARGS__, NULL})
#define FALSE_WORDS WORDS_OF("0", "false", "no", "off", "none")

static const char *read_mode(void) {
    char *given = variable(RUN_MODE_VARIABLE) ?: variable("FHELIUM_TRACE_MODE");
    const char *mode =
        one_of(given ?: "auto", WORDS_OF("off", "events", "sampled", "auto", "exact"));
    if (!mode)
        print_warning(
            "FHELIUM_TRACE_MODE is ignored: it must be 'off', 'events', 'sampled', 'auto' "
            "or 'exact', not '%s'.",
            given);
    free(given);
    return mode ?: "auto";
}

/* A number that is below 1 can be given as a percentage. */
static void read_number(const char *name, double above, double below, double *value) {
    char *text = variable(name), *end = NULL;
    double number = text ? strtod(text, &end) : 0;
    if (text && below == 1 && *end == '%') {
        number /= 100;
        end++;
    }
    if (text && !*end && isgreater(number, above) && isless(number, below))
        *value = number;
    else if (text)
        print_warning("%s is ignored: it must be a number above %g%s, not '%s'.", name, above,
                      below == 1 ? " and below 1" : "", text);
    free(text);
}

Settings settings_from_environment(const char **mode) {
    *mode = read_mode();
    Settings settings = {strcmp(*mode, "off"), DEFAULT_RATIO, DEFAULT_GAP_MS, DEFAULT_BUDGET};
    read_number("FHELIUM_TRACE_RATIO", 1, 1e200, &settings.ratio);
    read_number("FHELIUM_TRACE_GAP_MS", 0, 1e200, &settings.gap_ms);
    read_number("FHELIUM_TRACE_BUDGET", 0, 1, &settings.budget);
    return settings;
}

bool settings_want_report(void) {
    char *report = variable("FHELIUM_TRACE_REPORT");
    bool is_wanted = !report || !one_of(report, FALSE_WORDS);
    free(report);
    return is_wanted;
}

static char *below_home(const char *rest) {
    struct passwd entry, *user = NULL;
    char strings[4096];
    if (!getenv("HOME"))
        getpwuid_r(getuid(), &entry, strings, sizeof strings, &user);
    const char *home = user ? user->pw_dir : getenv("HOME");
    return home ? formatted("%s%s", home, rest) : NULL;
}

static char *default_directory(void) {
    const char *cache = getenv("XDG_CACHE_HOME");
    return cache && *cache == '/' ? formatted("%s/fhelium_trace", cache)
                                  : below_home("/.cache/fhelium_trace");
}

char *settings_output_directory(bool *is_default) {
    char *output = variable("FHELIUM_TRACE_OUTPUT"), *directory = NULL;
    *is_default = !output || one_of(output, WORDS_OF("1", "true", "yes", "on"));
    if (*is_default)
        directory = default_directory();
    else if (output[0] == '~' && (output[1] == '/' || !output[1]))
        directory = below_home(output + 1);
    else if (!one_of(output, FALSE_WORDS))
        directory = strdup(output);
    free(output);
    return directory;
}
