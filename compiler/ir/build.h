// Builds the primitives. Each call appends to the current region and states its result's shape,
// so there is no separate shape inference.
//
// A formula uses `index_over(shape)` for the result's index, and `reduction_over(extents)` for
// what is reduced:
//
//     Dims i = index_over(shape), k = reduction_over(DIMS(width));
//     return reduce(OP_ADD, shape, DIMS(width), load(x, dims_join(i, k)));
#pragma once

#include "compiler/ir/graph.h"

// Where new nodes go, and what they will say of their origin.
typedef struct {
    Region *region;
    const char *label;
    Strings origins;
} Cursor;

Cursor *cursor(void);
Node *append_node(NodeKind kind);
Tensor *add_result(Node *node, Type type, Dims shape);

// For the builders of primitives: a node that is not yet in its region; a piece of its result, at
// `origin`; and, once it is whole, marking the result as constant if all that it reads is.
Node *new_node(NodeKind kind);
void add_piece(Node *node, Tensor *whole, Dims origin, Tensor *piece);
void settle_constancy(Node *node);

Tensor *map(Dims shape, Expr *value);

// `combine` is OP_ADD, OP_MUL, OP_MIN or OP_MAX. Narrow floats are reduced as float32.
Tensor *reduce(Op combine, Dims shape, Dims extents, Expr *term);

// The same, but a few integer terms are not written out as a map.
Tensor *reduce_in_loop(Op combine, Dims shape, Dims extents, Expr *term);

// The sum of `data * weights`, which are loads from float32, float64, int32 or int64 tensors. Each
// is read many times, so only plain views are ever inlined into them.
Tensor *contract(Dims shape, Dims extents, Expr *data, Expr *weights);

Tensor *concat(Tensors parts, int axis);
Tensor *move_axis(Tensor *tensor, int from, int to);

// A row-major copy that no one else uses, as a region must yield. Fusion usually makes it free.
Tensor *fresh_copy(Tensor *tensor);

// ---- Steps that depend on one another. graph.h describes each.

// Running totals along an axis in [0, rank), which may be known only at run time.
Tensor *scan(Op combine, Tensor *x, Expr *axis, bool exclusive, bool reverse);

// `target` is a formula over the updates' index.
Tensor *scatter_updates(Op combine, Tensor *initial, Dims target, Tensor *updates,
                        unsigned ordered_axes);

// Sorts each row of keys[rows..., items, columns]. Returns the positions of the first `count`
// items.
Tensor *first_in_order(Tensor *keys, Expr *count, bool descending);

// The same from the largest down, without the items that clash with a better one. `clashes` is
// over the rows and `pair_of_items`, of which the first is the worse.
Tensor *first_without_clashes(Tensor *keys, Expr *count, Expr *threshold, Expr *clashes);
Dims pair_of_items(Expr *items);

// ---- Programs: loops that no other primitive can say. They are never vectorised or folded.

// The body runs once for each `index_over(parallel)`, in any order or at once.
typedef struct {
    Node *node;
    Code code;
} Program;

Program *begin_program(Dims parallel);

// A result, or temporary storage, which the body may store to and load from.
Tensor *program_result(Program *program, Type type, Dims shape);

// A result that starts as a copy of `initial`.
Tensor *program_result_from(Program *program, Tensor *initial);

// Appends the program, after which its results may be read.
void end_program(Program *program);

// ---- Values on the host

// One element as an expression, looking through the maps that compute small or integer tensors.
// This is how chains of Shape, Gather and Concat vanish.
Expr *element_at(Tensor *tensor, Dims index);

// Likewise for a whole formula, and it sees through hidden weights if that leaves no load. It is
// for numbers that belong to the model's structure, such as those that decide a shape.
Expr *as_structure(Expr *e);

// The same value without loads: what has to be read at run time is bound to symbols.
Expr *on_host(Expr *value);

// A symbol for a scalar tensor of an integer type, whatever computes it.
Expr *read_on_host(Tensor *scalar);

// A checked size for use in a shape. `most`, if not NULL, bounds it, which lets tensors of this
// size live in the planned workspace and not in the pool.
Expr *as_extent(Expr *value, Expr *most);

// A checked position in [0, count) that picks one of several sets of weights, such as an expert's.
// Each set is still packed at compile time.
Expr *as_selector(Expr *value, int64_t count);

// A symbol for a size that is known to be valid, so that the host computes it once. `most` is as
// above.
Expr *named_size(Expr *value, Expr *most);

// A size that a control node sets.
Expr *new_extent(Expr *most);

// Fails now if the condition is false, and adds a run-time check if it is unknown.
void require(Expr *condition, const char *format, ...) PRINTF_LIKE(2);

// Requires a condition for every `reduction_over(extents)`. It guards indices that come from data.
void require_all(Dims extents, Expr *condition, const char *message);

// Likewise, but a device need not stop for the answer. So as long as `is_safe` holds on the host,
// the caller's accesses must be in range even where the condition fails.
void require_all_eventually(Dims extents, Expr *condition, Expr *is_safe, const char *message);

// Requires that `least <= value < stop` for every `reduction_over(extents)`, if the host can tell
// that from sizes and constants. Returns whether it can.
bool require_range_on_host(Dims extents, Expr *value, Expr *least, Expr *stop, const char *message);

// A margin is what an input has to spare beyond a window. It is negative only if the window's
// result is empty, so an operator may require that it is not, where that makes its own result
// simpler.
void note_margin(Expr *margin);
bool is_at_least_a_margin(Expr *size);

// Requires two extents to be equal, and returns the simpler.
Expr *same_extent(Expr *a, Expr *b, const char *what);

// ---- Control flow

// A region inside the current one. New nodes go there until `leave_region`.
Region *enter_region(void);
void leave_region(void);

// Moves the nodes of a finished region to the end of the current one.
void inline_region(Region *region);

// Whether an expression has a meaning outside the regions made since `mark`, a `session_next_id`.
bool is_known_before(Expr *e, int mark);

// Notes that a condition on the host holds in the current region.
void assume(Expr *condition);

// The condition, or a constant if it or its opposite is assumed or required here.
Expr *as_assumed(Expr *condition);

// Joins two finished regions, whose yields agree in number, type and rank.
Tensors build_if(Expr *condition, Region *then, Region *otherwise);

typedef struct {
    Tensors next;    // the carried values for the next trip, of the same types and ranks
    Tensors stacked; // collected from every trip
    Expr *again;     // whether to go on; NULL means yes
} Trip;

// Builds one trip. It is called again, with more symbolic extents, if a carried shape changes.
typedef Trip LoopBody(void *context, Expr *iteration, Tensors carried);

// Returns the final carried values, then the stacked ones. `limit` and `condition` may be NULL.
Tensors build_loop(Expr *limit, Expr *condition, Tensors initial, LoopBody *body, void *context);

// Makes a finished loop also stack `yield`, a `fresh_copy` in its body of one shape in all trips.
Tensor *add_stacked_result(Node *loop, Tensor *yield);
