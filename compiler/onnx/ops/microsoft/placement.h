// Where GroupQueryAttention's new tokens go in each row of its cache. Rows are padded on the right.
#pragma once

#include "compiler/onnx/ops/microsoft/microsoft.h"

// The operator's inputs.
enum {
    PAST_KEY = 3,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    SCORE_BIAS,
    HEAD_SINKS,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_LENGTHS
};

// Positions count from the start of the text. The tensors have a value for each row.
typedef struct {
    Tensor *counts;  // of the tokens, old and new
    Tensor *starts;  // the position of the first query
    Tensor *dropped; // the position of the first key, if the cache evicts; otherwise NULL
    Expr *past;      // the number of places in the past
    Expr *fresh;     // the number of new keys: that of the queries, or none
    Expr *total;     // the longest row's count
    Expr *places;    // for keys, old and new
    Expr *is_prompt;
    bool appends; // the new keys simply follow the past
} Placement;

Placement place_tokens(const Call *call, const Tensor *query, const Tensor *key);

// The past at `position` with the recent keys or values in their places.
Tensor *placed(const Call *call, const Placement *placement, int position, Tensor *recent);

// What of that is the next run's past.
Tensor *retained(const Call *call, const Placement *placement, Tensor *all);
