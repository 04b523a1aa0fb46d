// Which addresses are taken at which steps. A question costs time in proportion to the number of
// separate stretches in its answer, not to the number of buffers.
#pragma once

#include "compiler/support/list.h"

typedef struct {
    int64_t start, stop; // `stop` is excluded
} Stretch;

typedef LIST(Stretch) Stretches;

typedef struct Occupancy Occupancy;

Occupancy *new_occupancy(int last_step);

// The steps from `first` to `last` include both.
void occupy(Occupancy *occupancy, int first, int last, Stretch stretch);

// What is taken at any of those steps, sorted by start. The stretches may overlap, and are valid
// until the next call.
Stretches occupied(Occupancy *occupancy, int first, int last);
