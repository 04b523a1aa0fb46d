// Operands that are stored in fewer bits than they are computed in.
#pragma once

#include "compiler/passes/passes.h"

enum { FEWEST_WEIGHTS = 1024 }; // that are worth narrowing

// A formula as (code - zero) * scale where `inside` holds, and 0 elsewhere.
typedef struct {
    Expr *code;  // an integer or a float of up to 16 bits
    Expr *zero;  // NULL for none
    Expr *scale; // float32; NULL for none
    Expr *inside;
} Coded;

// Looks through the maps behind `e`. Returns false if it is not of that form.
bool find_codes(Expr *e, Coded *coded);

Coded substitute_codes(Coded coded, const AxisValues *values);

// The code less its zero point, in `type`.
Expr *centred_code(Coded coded, Type type);

bool uses_reduction(const Expr *e); // NULL does not

// A load that gives `e`, a formula of the node's axes, from a tensor over just those that it uses.
// A plain load is its own. The reduction axis `last`, if it is not -1, varies fastest.
Expr *stored(const Node *node, Expr *e, int last);

// Makes a contraction multiply by these weights, which it widens as it reads them. It may refuse.
void widen_in_kernel(Node *node, Coded weights);

// Whether `e` loads from a large constant at a place that only the run knows.
bool is_table_lookup(const Expr *e);

void keep_narrow_tables(Graph *graph);

// These two return whether the node now sums products of integers.
bool contract_integers(Node *node, const Machine *machine);
bool reduce_window_of_codes(Node *node, const Machine *machine);

// A contraction's data, copied so that one of its reduction axes is contiguous and of whole groups.
typedef struct {
    Expr *load;
    int axis;
    AxisValues old_axes; // in terms of the new ones
    Expr *exists;        // the place is not one of those added, which hold zero
} Regrouped;

// `value` takes the place of the elements of the tensor that `source` reads. `axis` is the one to
// regroup, or -1 for any. Changes the node's extents, but none of its formulas.
Regrouped regroup_data(Node *node, const Expr *source, Expr *value, int axis, int group);
