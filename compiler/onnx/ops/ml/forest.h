// Decision trees in one form, whichever operator describes them, and the program that walks them.
#pragma once

#include "compiler/onnx/ops/ml/ml.h"

// How a feature may compare with a threshold. A branch's test is the set of outcomes that pass.
enum { IS_BELOW = 1, IS_EQUAL = 2, IS_ABOVE = 4, IS_MISSING = 8 };

// A link leads to a branch, by its position, or else to a leaf.
typedef int64_t Link;

static inline Link link_to_leaf(int64_t leaf) {
    return -1 - leaf;
}

typedef struct {
    int64_t feature;
    double threshold;
    int passing;
    Link if_passed, if_failed;
} Branch;

typedef struct {
    int64_t target;
    double weight;
} Vote;

typedef LIST(Vote) Votes;

typedef struct {
    Integers roots; // links
    LIST(Branch) branches;
    LIST(Votes) leaves;
    int64_t targets;
} Forest;

// For each row of `x` and each target, combines the votes of the leaves that the row reaches, or
// gives zero if there are none. Every link must lead somewhere; the rest is checked here.
Tensor *forest_scores(const Forest *forest, Tensor *x, Op combine);
