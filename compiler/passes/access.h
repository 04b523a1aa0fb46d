// How a compute node reads its operands. Passes, planners and loop builders all ask.
#pragma once

#include "compiler/ir/graph.h"

enum { NIBBLES_PER_WORD = 8 };

bool reads_only_constants(Expr *e);

// Likewise, but a selector may pick among the constants. A copy of such weights has a first axis
// for the selector, and so is still made at compile time.
bool reads_only_weights(Expr *e);

// Without those of single weights, such as a scale, which would be numbers if they were not hidden.
Exprs loads_besides_numbers(Expr *e);
Expr *selector_of(Expr *e); // or NULL

// Whether a contraction's factor widens what it loads; and whether it reads packed panels.
bool widens_factor(const Node *node);
bool has_packed_factor(const Node *node);

// The load of this type that an operand only converts, or NULL.
Expr *widened_load(const Expr *operand, Type type);

// The extent that tiling plans for.
int64_t planned_extent(Expr *extent);

bool has_vectors(Type type);

// What an index gains with each step along an axis; NULL if that varies.
Expr *step_along(Expr *index, int axis);

// How many elements apart a load's reads along an axis typically lie; 0 if it ignores the axis.
double typical_stride(const Expr *load, int position, Expr *extent);

// The least of that among the loads of `e`; infinite if all ignore the axis.
double least_stride(Expr *e, int position, Expr *extent);

// Whether every load of `e` that moves along an axis can take whole, unguarded vectors.
bool loads_vectors_along(Expr *e, int position, Expr *extent, int lanes);

// The load that moves most data in a compute node, or NULL.
Expr *main_load(const Node *node);

// The tensor that a formula over `shape` only copies, and the one that a tensor is a copy of; or
// NULL.
Tensor *copied_by(const Expr *e, Dims shape);
Tensor *source_of_copy(const Tensor *copy);

// The axis along which a contraction is vectorised: the last that only its `factor` uses, or -1.
int column_axis(const Node *node);

// Whether a reduction's main load is the same in all lanes of a vector along this axis of its
// result, while its weights lie along it.
bool broadcasts_data(const Node *node, int result_axis);

// The reduction axis along which the data are contiguous, if `result_axis` is not; or -1.
int contiguous_reduction_axis(const Node *node, int result_axis);
