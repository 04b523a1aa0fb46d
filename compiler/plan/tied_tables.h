// Stores once the weights that serve both as a table and in a product.
#pragma once

#include "compiler/ir/graph.h"

// After packing. The caller prunes the graph.
void tie_tables(Graph *graph);
