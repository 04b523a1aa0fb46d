// Keeps float32 sums accurate however many terms they turn out to have.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/ir/stmt.h"

// Carries a variable that `is_sum` in every loop that may add too many terms to it. `lanes` is the
// width of those that are vectors.
Stmts with_carried_sums(Stmts stmts, const Node *node, int lanes);
