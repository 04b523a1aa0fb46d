// The values that a tensor has had, and the 8-bit grid that suits them best.
#pragma once

#include "compiler/support/session.h"

// A value's bin is the upper half of its bits. So one pass serves any range, to under 1%.
typedef struct {
    int64_t counts[1 << 16];
    float least, most; // of the finite values and 0
} Histogram;

typedef struct {
    float scale;
    uint8_t zero;
} ByteGrid;

void add_to_histogram(Histogram *histogram, const float *values, int64_t count);

bool has_nan(const Histogram *histogram);

// The one with the least squared error, from rounding and from clipping together.
ByteGrid best_byte_grid(const Histogram *histogram);
