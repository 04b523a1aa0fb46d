// A model that trains is lowered twice, and a few operators differ between the two.
#pragma once

#include "compiler/ir/expr.h"

typedef struct TrainingMode {
    bool evaluates; // nothing is dropped, and the running statistics are used

    // Otherwise, for random numbers: they differ from step to step, and depend on an example's
    // place in the whole batch, of which this run may have only a part.
    Expr *random_key;
    Expr *first_example, *examples;

    Table statistics; // a running mean or variance -> the variable that BatchNormalization updates
} TrainingMode;
