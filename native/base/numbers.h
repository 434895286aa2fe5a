/* fmin and fmax mind NaNs, and so are calls into libm. These are one instruction each. */
#pragma once

static inline double least(double a, double b) {
    return a < b ? a : b;
}

static inline double most(double a, double b) {
    return a > b ? a : b;
}
