// The gradient of a load is a store through the same index, which adds to what is there:
//
//     for all counters: if (guard) gradient_of(target)[index] += value * factor
//
// A store stays in this form until it is clear where it should be computed. So one from a loop's
// body can take the trip as another counter, and be computed once, after the loop.
#pragma once

#include "compiler/ir/build.h"

typedef struct {
    Tensor *target;
    Exprs counters;
    Dims index;
    Expr *guard;
    Expr *value, *factor; // `factor` is NULL unless the two are a contraction's operands
    bool is_masked;       // it has zeros where a choice left the target unused
} Store;

typedef LIST(Store) Stores;

// `load` and the two formulas are over `index_over(shape)` and `reduction_over(extents)`.
Store store_through(const Expr *load, Dims shape, Dims extents, Expr *value, Expr *factor);

// Gives the store another counter. One of extent 1 is the constant 0.
Expr *add_counter(Store *store, Expr *extent);
Expr *counter_extent(const Expr *counter);
void remove_counter(Store *store, const Expr *counter);

Exprs store_exprs(const Store *store);
void rewrite_store(Store *store, Rewriter *rewriter);
void replace_in_store(Store *store, Expr *old, Expr *replacement);

// Solves `index == index_over(target's shape)` for as many counters as that decides, and leaves the
// others. Returns false, and changes nothing, if data decide the index or it has no such inverse.
bool invert_store(Store *store);

// Each of these builds a node only if `built` has no equal one. It belongs to one region.
Tensor *shared_map(Table *built, Dims shape, Expr *value);

// The store's values, summed over its counters. They are formulas over `index_over(shape)`.
Tensor *sum_over_counters(Table *built, Store store, Dims shape);

// Likewise over all but `kept`, which become the result's axes.
Tensor *sum_over_others(Table *built, Store store, Exprs kept);

// The counters that the store's index uses.
Exprs index_counters(const Store *store);

// `initial` with the store's values added to it one by one, in a fixed order.
Tensor *scatter_store(Table *built, Store store, Tensor *initial);
