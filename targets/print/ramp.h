// What the printer knows of a vector expression before it prints it.
#pragma once

#include "targets/print/printer.h"

// An index as start + stride * lane. `stride` is NULL if it is not of that form.
typedef struct {
    Expr *start, *stride, *count;
} Ramp;

Ramp ramp_of(const Printer *printer, Expr *index);

// An inequality of indices holds where this ramp is positive, so in the first few lanes or in all
// but those. An equality holds where it is 1.
Ramp threshold_of(const Printer *printer, const Expr *e);

// Whether its elements are loaded as whole vectors, and then shuffled.
bool is_shuffled(Ramp ramp);

// The lane variable of `e`; a partial one if there are two. NULL if there is none.
Expr *find_lane(const Printer *printer, Expr *e);
Expr *lane_count(const Expr *lane);

bool is_vector(const Expr *e);
bool is_float32(const Expr *e);

// Whether the runtime's vector headers can compute `e` from its operands, or store to it.
bool is_native(const Printer *printer, Expr *e);
bool is_native_store(const Printer *printer, Expr *target);
