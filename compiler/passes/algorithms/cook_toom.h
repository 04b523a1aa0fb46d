// Minimal filtering along one axis: F(m, r) gives m outputs of a filter of r taps from m + r - 1
// products, each of one transformed datum with one transformed tap.
#pragma once

#include "compiler/ir/expr.h"

enum { LARGEST_SIDE = 11 }; // of m + r - 1

// With a stride, each phase of the filter is a filter of its own, and their outputs are added.
typedef struct {
    int outputs, taps, stride;
} Form;

int side_of(Form form); // how many inputs it reads, and how many products it takes

// How many times larger the worst output's rounding error is than a direct sum's, for random
// operands. It is infinite if the form is too large to have points.
double error_growth(Form form);

Exprs transform_data(Form form, Exprs inputs);
Exprs transform_filter(Form form, Exprs taps);
Exprs transform_products(Form form, Exprs products); // into the outputs
