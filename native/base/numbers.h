/* The minimum and maximum of doubles, in one instruction each. fmin and fmax handle NaNs, and so
 * are calls into libm. */
#pragma once

static inline double least(double a, double b) {
    return a < b ? a : b;
}

static inline double most(double a, double b) {
    return a > b ? a : b;
}
