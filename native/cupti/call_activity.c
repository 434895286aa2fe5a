#include "cupti/call_activity.h"

#include <stdlib.h>
#include <string.h>

enum { HASHES = 1024 };

static Scope *open_scopes[HASHES];

Scope *scope_open(const Step *step) {
    Scope *scope = calloc(1, sizeof *scope);
    if (scope) {
        scope->call = step->call;
        scope->opened = *step;
        scope->references = scope->is_open = 1;
        scope->next = open_scopes[step->call % HASHES];
        open_scopes[step->call % HASHES] = scope;
    }
    return scope;
}

static Scope **link_to(uint64_t call) {
    Scope **link = &open_scopes[call % HASHES];
    while (*link && (*link)->call != call)
        link = &(*link)->next;
    return link;
}

Scope *scope_find(uint64_t call) {
    return *link_to(call);
}

void scope_empty(Scope *scope) {
    intervals_free(&scope->busy);
    intervals_free(&scope->blocked);
    intervals_free(&scope->loading);
    for (int ranking = 0; ranking < RANKING_COUNT; ranking++)
        free(scope->shares[ranking].entries);
    memset(scope->shares, 0, sizeof scope->shares);
    memset(scope->sums, 0, sizeof scope->sums);
}

void scope_point(Scope **pointer, Scope *scope) {
    Scope *former = *pointer;
    if ((*pointer = scope))
        scope->references++;
    while (former && --former->references == 0) {
        Scope *parent = former->parent;
        free(former);
        former = parent;
    }
}

/* It lets go of closed scopes around it, or calls that slide over each other would chain up. */
void scope_close(Scope *scope) {
    *link_to(scope->call) = scope->next;
    scope->is_open = false;
    scope_empty(scope);
    while (scope->parent && !scope->parent->is_open)
        scope_point(&scope->parent, scope->parent->parent);
    scope_point(&scope, NULL);
}

void scope_close_all(void) {
    for (int hash = 0; hash < HASHES; hash++)
        while (open_scopes[hash])
            scope_close(open_scopes[hash]);
}

bool scope_is_within(const Scope *scope, const Scope *outer) {
    while (scope && scope != outer)
        scope = scope->parent;
    return scope != NULL;
}

void scope_add_share(Scope *scope, int ranking, uint32_t number, double count, double ns) {
    Shares *shares = &scope->shares[ranking];
    int index = shares->count - 1;
    while (index >= 0 && shares->entries[index].number != number)
        index--;
    if (index < 0) {
        if (shares->count == shares->capacity) {
            Share *grown = realloc(shares->entries, (2 * shares->capacity + 4) * sizeof *grown);
            if (!grown)
                return;
            shares->entries = grown;
            shares->capacity = 2 * shares->capacity + 4;
        }
        shares->entries[index = shares->count++] = (Share){.number = number};
    }
    shares->entries[index].count += count;
    shares->entries[index].ns += ns;
}
