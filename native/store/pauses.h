/* Running totals of what has held each thread up. A call copies them at entry, and only a long call
 * looks at them again. Any thread may call these functions, and they take no lock. */
#pragma once
#include <stdbool.h>

#include "base/export.h"
#include "store/layout.h"

typedef struct {
    int64_t ns[PAUSE_KINDS];
} Pauses;

typedef struct {
    Pauses totals;
    int64_t cpu_read_ns; /* when its time off the CPU was last brought up to date */
} ThreadPauses;

const ThreadPauses *pauses_of_thread(void);

EXPORTED void fht_pauses_add(enum Pause pause, int64_t ns);

/* Bring the thread's time off the CPU up to date, if it is older than this. Returns whether it was.
 * That takes a system call, so calls that begin or end within FRESH_PAUSES_NS share one. */
bool pauses_renew(int64_t now, int64_t oldest_ns);
enum { FRESH_PAUSES_NS = 20000 };

/* Another thread's collection stops this one only if it wants to run Python. That is known of a
 * call that ended just after the collection. Returns their overlap, or 0. */
int64_t pauses_late_collection(int64_t entered_ns, int64_t exited_ns);
