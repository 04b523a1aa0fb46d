// Finds a value among constant keys, in a time that does not depend on their number.
#pragma once

#include "compiler/tensorlib/views.h"

typedef struct {
    Type type;     // of the keys
    Tensor *codes; // each key as a uint64
    Expr *seed;    // hashes a code to its bucket
    Tensor *seeds; // for each bucket, hashes a code to its slot
    Tensor *slots; // positions among the keys
} Lookup;

// `keys` is a literal vector.
Lookup make_lookup(const Tensor *keys);

// The position of the last key that equals `value`, or -1. A NaN equals a NaN.
Expr *look_up(const Lookup *lookup, Expr *value);
