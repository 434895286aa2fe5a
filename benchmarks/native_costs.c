/* Prints the nanoseconds that each case takes: native_costs CORES. native_costs.py explains. */
#include <fhelium_trace.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CALLS = 20000, ROUNDS = 41, THREADS = 4 };

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *,
            const double *, const int *, const double *, const int *, const double *, double *,
            const int *, size_t, size_t);

static const fhelium_options on_host = {.host_only = 1};

static double read_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void two_clock_reads(const char *name) {
    struct timespec time;
    for (int call = 0; call < 2 * CALLS; call++)
        clock_gettime(CLOCK_MONOTONIC, &time);
}

static void by_name(const char *name) {
    for (int call = 0; call < CALLS; call++) {
        fhelium_begin(name);
        fhelium_end(name);
    }
}

static void by_handle(const char *name) {
    fhelium_handle handle = fhelium_make_handle(name, &on_host);
    for (int call = 0; call < CALLS; call++) {
        fhelium_enter(handle);
        fhelium_leave(handle);
    }
}

static void tiny_dgemm(const char *name) {
    double a[4] = {1, 2, 3, 4}, b[4] = {4, 3, 2, 1}, c[4], one = 1, zero = 0;
    for (int call = 0, n = 2; call < CALLS; call++)
        dgemm_("N", "N", &n, &n, &n, &one, a, &n, b, &n, &zero, c, &n, 1, 1);
}

typedef struct {
    void (*loop)(const char *);
    char name[16];
    clockid_t clock;
    double ns;
} Task;

static void *run(void *argument) {
    Task *task = argument;
    task->loop(task->name);
    double began = read_ns(task->clock);
    task->loop(task->name);
    task->ns = (read_ns(task->clock) - began) / CALLS;
    return NULL;
}

static double alone(void (*loop)(const char *)) {
    Task task = {loop, "solve", CLOCK_MONOTONIC};
    run(&task);
    return task.ns;
}

static double in_threads(void (*loop)(const char *), clockid_t clock) {
    Task tasks[THREADS];
    pthread_t threads[THREADS];
    double total = 0;
    for (int index = 0; index < THREADS; index++) {
        tasks[index] = (Task){loop, .clock = clock};
        sprintf(tasks[index].name, "part%d", index);
        pthread_create(&threads[index], NULL, run, &tasks[index]);
    }
    for (int index = 0; index < THREADS; index++) {
        pthread_join(threads[index], NULL);
        total += tasks[index].ns;
    }
    return total / THREADS;
}

int main(int count, char **arguments) {
    clockid_t clock = atoi(arguments[1]) >= THREADS ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
    for (int round = 0; round < ROUNDS; round++) {
        printf("clocks %f\n", alone(two_clock_reads));
        printf("name %f\n", alone(by_name));
        printf("handle %f\n", alone(by_handle));
        printf("threads %f\n", in_threads(by_name, clock));
        printf("dgemm %f\n", alone(tiny_dgemm));
    }
}
