// Linear attention: a state, [batch, heads, key features, value features], absorbs one token after
// another, and answers each token's query.
#pragma once

#include "compiler/onnx/ops/nn/heads.h"

// All are [batch, heads, tokens, features]. The value has the state's heads. A head of the others
// may serve a group of those, and the query may also have a group for each.
typedef struct {
    Tensor *query, *key, *value;
    Tensor *decay;    // the logarithm of what the state keeps, or NULL
    Tensor *rate;     // of the delta rule, or NULL
    Tensor **history; // if not NULL, gets the state after each token: [batch, tokens, heads...]
} Stream;

typedef struct {
    bool decays, corrects;
} UpdateRule;

UpdateRule update_rule_attribute(const Call *call);

// Returns the answers, with the call's 'scale', and replaces the state, which is zero if NULL.
Tensor *absorb_stream(const Call *call, Stream stream, Tensor **state);
