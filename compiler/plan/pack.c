// Packing. A contraction's `factor` is copied into panels, which its microkernel reads straight
// through. The copy is an ordinary map: for weights it is folded.
#include "compiler/passes/passes.h"
#include "compiler/plan/planner.h"
#include "compiler/plan/tied_tables.h"

static Tensor *finish_packed(Tensor *packed, bool at_run_time) {
    packed->is_constant = packed->is_constant && !at_run_time;
    packed->producer->label = "pack";
    packed->layout.is_fixed = true;
    if (!packed->is_constant)
        return packed;
    // Machines that pack the same weights in the same way get one tensor.
    static const char key;
    Table *by_formula = session_singleton(&key, sizeof(Table));
    Tensor *earlier = table_get(by_formula, packed->producer->value);
    if (earlier && dims_equal(earlier->shape, packed->shape))
        return earlier;
    table_set(by_formula, packed->producer->value, packed);
    make_weight(packed);
    return packed;
}

// The packed tensor under construction.
typedef struct {
    Dims shape;
    Dims index;        // where the node reads it
    AxisValues source; // the node's axes, in terms of the packed tensor's
} Panels;

static Expr *add_axis(Panels *panels, Expr *extent, Expr *index) {
    dims_push(&panels->shape, extent);
    dims_push(&panels->index, index);
    return axis_variable(panels->shape.rank - 1, extent);
}

static void keep_axes(Panels *panels, unsigned axes, Dims extents, int first) {
    for (int axis = 0; axis < extents.rank; axis++)
        if (axes >> (first + axis) & 1)
            panels->source.at[first + axis] =
                add_axis(panels, extents.at[axis], axis_variable(first + axis, extents.at[axis]));
}

Expr *pack_panels(const Node *node, const Tile *tile, Expr *part, bool keeps_groups) {
    unsigned group = keeps_groups ? 1U << (MAX_RANK + node->extents.rank - 1) : 0;
    Dims result = result_of(node)->shape;
    int columns = tile->vector_axis;
    Expr *width = integer(tile->panel_width ? tile->panel_width : tile->granule[columns]);
    Expr *column = axis_variable(columns, result.at[columns]);
    Panels panels = {0};
    Expr *selector = reads_only_weights(part) ? selector_of(part) : NULL;
    Expr *set = selector ? add_axis(&panels, integer(selector->hi + 1), selector) : NULL;
    keep_axes(&panels, part->axes & ~(1U << columns), result, 0);
    Dims outer = panels.shape;
    Expr *panel = add_axis(&panels, ceil_divide(result.at[columns], width), divide(column, width));
    keep_axes(&panels, part->axes & ~group, node->extents, MAX_RANK);
    panels.source.at[columns] =
        add(mul(panel, width), add_axis(&panels, width, modulo(column, width)));
    keep_axes(&panels, group, node->extents, MAX_RANK);
    Expr *inside = less(panels.source.at[columns], result.at[columns]);
    Expr *value = guard_loads(inside, substitute(part, &panels.source));
    value = selector ? replace(value, selector, set) : value;
    Tensor *packed = finish_packed(map(panels.shape, value), node->packs_at_run_time);
    packed->layout.is_packed = true;
    // A transform writes to all its positions at once.
    if (node->packs_at_run_time && dims_are_static(outer))
        packed->layout.spaced_axes = outer.rank;
    return load(packed, panels.index);
}

Expr *interleave_columns(Expr *panels, int group) {
    const Tensor *source = panels->tensor;
    int place = source->shape.rank - 2;
    Expr *size = integer(group);
    Dims shape = dims_slice(source->shape, 0, place);
    Dims index = dims_slice(load_index(panels), 0, place);
    shape = dims_join(
        shape, DIMS(divide(source->shape.at[place + 1], size), source->shape.at[place], size));
    Expr *column = panels->args[place + 1];
    index = dims_join(index, DIMS(divide(column, size), panels->args[place], modulo(column, size)));
    Dims i = index_over(shape);
    Dims from = dims_join(dims_slice(i, 0, place),
                          DIMS(i.at[place + 1], add(mul(i.at[place], size), i.at[place + 2])));
    Tensor *packed = finish_packed(map(shape, substitute_index(source->producer->value, from)),
                                   !source->is_constant);
    packed->layout.is_packed = true;
    return load(packed, index);
}

Expr *pack_parts(const Node *node, const Tile *tile, Expr *formula,
                 Expr *(*pack_part)(const Node *node, const Tile *tile, Expr *part)) {
    Expr *packed = uses_axis(formula, tile->vector_axis) ? pack_part(node, tile, formula) : formula;
    if (packed)
        return packed;
    Expr **args = NEW_ARRAY(Expr *, formula->count);
    for (int i = 0; i < formula->count; i++)
        args[i] = pack_parts(node, tile, formula->args[i], pack_part);
    return formula->count ? expr_rebuild(formula, args) : formula;
}

int64_t depth_in_instructions(const Node *node, const Microkernel *microkernel) {
    return (int64_t)typical_count(node->extents) /
           (microkernel ? microkernel->products_per_instruction : 1);
}

// Gives the reduction a last axis of `group` places. Returns false if no axis divides into them.
static bool group_depth(Node *node, int group) {
    for (int axis = node->extents.rank - 1; axis >= 0 && group > 1; axis--) {
        if (is_value(modulo(node->extents.at[axis], integer(group)), 0)) {
            split_reduction_axis(node, axis, integer(group));
            return true;
        }
    }
    return group == 1;
}

static const Microkernel *choose_microkernel(Node *node, const Machine *machine,
                                             const Microkernel *const *choices) {
    split_divided_axes(node);
    sort_reduction(node);
    for (; *choices; choices++)
        if ((*choices)->serves(node, machine) && group_depth(node, (*choices)->depth_group))
            return *choices;
    fail_as(FAILURE_BUG, "no microkernel serves %s", expr_text(reduced_term(node)));
}

typedef struct {
    const Machine *machine;
    const Planner *planner;
    Table *tiles;
    int vector_axis;
    Table transposed[MAX_RANK]; // by the axis that was moved last, then the tensor
} Packer;

// Moves the axis of a weight that the vectors run along to the end.
static Expr *align_weight(Expr *part, void *context) {
    Packer *packer = context;
    if (part->op != OP_LOAD || part->tensor->storage != STORAGE_WEIGHTS)
        return part;
    Tensor *weight = part->tensor;
    for (int axis = 0; axis < innermost_axis(weight); axis++) {
        Expr *at = part->args[axis];
        if (!is_variable(at, VARIABLE_AXIS) || at->variable->position != packer->vector_axis)
            continue;
        int last = weight->shape.rank - 1;
        if (!table_get(&packer->transposed[axis], weight))
            table_set(&packer->transposed[axis], weight,
                      finish_packed(move_axis(weight, axis, last), false));
        return load_if(load_guard(part), table_get(&packer->transposed[axis], weight),
                       dims_move(load_index(part), axis, last));
    }
    return part;
}

static bool pack_weights_of(Node *node, void *context) {
    Packer *packer = context;
    if (!is_compute(node) || !is_kernel(node))
        return true;
    const Microkernel *microkernel =
        node->kind == NODE_CONTRACT
            ? choose_microkernel(node, packer->machine, packer->planner->microkernels)
            : NULL;
    const Tile *tile = packer->planner->choose_tile(node, microkernel, packer->machine);
    table_set(packer->tiles, node, tile);
    if (microkernel && reads_only_weights(node->factor))
        node->factor = microkernel->pack(node, tile);
    packer->vector_axis = tile->vector_axis;
    Rewriter aligner = {align_weight, packer, HAS_LOAD, {0}};
    if (tile->lanes > 1 && node->kind == NODE_REDUCE)
        node->term = rewrite(&aligner, node->term);
    if (tile->lanes > 1)
        node->value = rewrite(&aligner, node->value);
    return true;
}

const Table *pack_weights(Graph *graph, const Machine *machine, const Planner *planner) {
    Packer packer = {machine, planner, NEW(Table)};
    visit_nodes(graph->body, pack_weights_of, &packer);
    tie_tables(graph);
    prune(graph);
    return packer.tiles;
}
