/* A call as mode `exact` sees it: the work that it launched, and how its host time went.
 * Only the holder of the lock in control.c uses scopes. */
#pragma once
#include "cupti/intervals.h"
#include "cupti/region_log.h"

typedef struct {
    uint32_t number; /* of a kernel's name, or of a region */
    double count, ns;
} Share;

typedef struct {
    Share *entries;
    int count, capacity;
} Shares;

typedef struct Scope {
    uint64_t call;
    int references;       /* one while it is open, and one for each pointer to it */
    struct Scope *parent; /* owned */
    struct Scope *next;   /* among the open ones with the same hash */
    Step opened;
    bool is_open;
    bool spoiled;        /* some of its work may be missing, or another's: it leaves no figures */
    uint64_t visit;      /* of the host call that last counted for it */
    int64_t reached_ns;  /* when its stream was done with earlier work */
    int64_t first_ns;    /* when its work began, */
    int64_t last_ns;     /* and ended */
    int64_t launched_ns; /* when its latest launch returned, unless it has been blocked since */
    Intervals busy, blocked, loading;
    Shares shares[RANKING_COUNT];
    double sums[ACTIVITY_COLUMNS];
} Scope;

/* NULL when memory runs out. */
Scope *scope_open(const Step *step);

/* The open scope of this call, or NULL. */
Scope *scope_find(uint64_t call);

void scope_close(Scope *scope);
void scope_close_all(void);

/* Point `*pointer`, which is owned, at `scope`. Either may be NULL. */
void scope_point(Scope **pointer, Scope *scope);

bool scope_is_within(const Scope *scope, const Scope *outer);
void scope_add_share(Scope *scope, int ranking, uint32_t number, double count, double ns);

/* Back to no figures. */
void scope_empty(Scope *scope);
