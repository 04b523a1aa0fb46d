// Finds the products that a rewrite must not round differently.
//
// A convolution of a mask with a kernel of ones gives whole numbers, and exactly zero where the
// window is empty. Models rely on that: they test the count for equality, compare it with zero,
// cast it or divide by it. An error of 1e-7, harmless anywhere else, then changes the answer.
#pragma once

#include "compiler/ir/graph.h"

// The set of the results of such contractions. An ordinary network has none.
Table find_exact_products(const Graph *graph);

// Those of them whose readers could tell a tiny sum from zero. A quantisation could not.
Table find_products_with_tiny_terms(const Graph *graph);
