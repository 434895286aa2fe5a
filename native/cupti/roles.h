/* What a CUDA API function does. CUPTI is asked only about the functions that have a role. */
#pragma once

typedef enum {
    ROLE_NONE,
    ROLE_LAUNCH, /* of a kernel or a memset */
    ROLE_GRAPH_LAUNCH,
    ROLE_COPY,
    ROLE_ASYNC_COPY,
    ROLE_WAIT,
    ROLE_POLL, /* asks whether work has finished: see polling.h */
    ROLE_ALLOCATE,
    ROLE_FREE,    /* which may also wait for the device */
    ROLE_LOAD,    /* sets up a context, a kernel or a graph */
    ROLE_STAGING, /* not a function: see polling_interrupt() */
    ROLE_CANARY,  /* not a function: see is_lost() in exact_source.c */
} Role;

/* CUPTI numbers the functions of each domain below this. */
enum { MOST_FUNCTIONS = 2048 };

/* For a function of the driver or the runtime, as CUPTI names it. */
Role role_of(const char *name);

/* By CUPTI's domain and number. Mode `exact` fills it in as it starts. */
extern _Atomic unsigned char known_roles[3][MOST_FUNCTIONS];
