/* Chooses the calls that every="auto" times on the device. All of it needs the GIL. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* The share of wall time that device timing may take. */
extern double budget_share;

/* Calls and the time that they took to come, both fading with age. */
typedef struct {
    double calls, ns;
    int64_t latest_ns;
} CallRate;

/* Count a region's call, and give the chance with which it may be timed. It may be above 1. */
double budget_chance(CallRate *region, int64_t now);

/* The host time that the recorder took for one call. */
void budget_note_cost(bool timed, int64_t ns);

/* True with that chance. */
bool budget_draw(double chance);

void budget_reset(void);
