/* Chooses the calls that every="auto" times on the device. Everything here needs the host lock. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* The share of wall time that device timing may take. */
extern double budget_share;

/* A call rate: a number of calls and the time over which they came, both decaying with age. */
typedef struct {
    double calls, ns;
    int64_t latest_ns;
} CallRate;

/* Count a region's call. Returns the chance with which to time the call, which may be above 1. */
double budget_chance(CallRate *region, int64_t now);

/* Note the host time that the recorder took for one call, with or without device timing. */
void budget_note_cost(bool timed, int64_t ns);

/* Returns true with probability `chance`. */
bool budget_draw(double chance);

void budget_reset(void);
