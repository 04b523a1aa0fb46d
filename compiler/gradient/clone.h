// Copies of a region's nodes, with tensors and symbols of their own. A branch or a trip is computed
// again where its backward pass runs, since its tensors do not outlive it.
#pragma once

#include "compiler/ir/build.h"

typedef struct {
    Table tensors, symbols; // original -> what stands for it
    Rewriter rewriter;
    bool keeps_checks; // they are not needed if the original has run
} Cloner;

Cloner *new_cloner(void);

// Appends copies of the region's nodes at the cursor, and returns them.
Nodes clone_nodes(Cloner *cloner, const Region *region);

// What stands for these in the copy.
Tensor *cloned_tensor(const Cloner *cloner, Tensor *tensor);
Expr *cloned_expr(Cloner *cloner, Expr *e);
Dims cloned_dims(Cloner *cloner, Dims dims);

// Copies a loop's body as the trip `trip`, which starts from `carried`.
Nodes clone_trip(Cloner *cloner, const Node *loop, Expr *trip, Tensors carried);
