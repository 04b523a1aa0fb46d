// Packing. A contraction's `factor` is copied into panels, [..., panel, depth..., columns], which
// its inner loop reads straight through. The copy is an ordinary map: for weights it is folded.
#include "compiler/passes/codes.h"
#include "compiler/passes/gpu.h"

#include <string.h>

static Tensor *finish_packed(Tensor *packed, bool at_run_time) {
    packed->is_constant = packed->is_constant && !at_run_time;
    packed->producer->label = "pack";
    packed->has_fixed_order = true;
    if (packed->is_constant)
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

// A dot product's words stay together, so they follow the columns. `group` is their axis, or 0.
static Expr *packed(const Node *node, Expr *part, unsigned group) {
    Dims result = result_of(node)->shape;
    int columns = node->tile->vector_axis;
    Expr *width = integer(node->tile->granule[columns]);
    Expr *column = axis_variable(columns, result.at[columns]);
    Panels panels = {0};
    keep_axes(&panels, part->axes & ~(1U << columns), result, 0);
    Expr *panel = add_axis(&panels, ceil_divide(result.at[columns], width), divide(column, width));
    keep_axes(&panels, part->axes & ~group, node->extents, MAX_RANK);
    panels.source.at[columns] =
        add(mul(panel, width), add_axis(&panels, width, modulo(column, width)));
    keep_axes(&panels, group, node->extents, MAX_RANK);
    Expr *inside = less(panels.source.at[columns], result.at[columns]);
    Expr *value = guard_loads(inside, substitute(part, &panels.source));
    return load(finish_packed(map(panels.shape, value), node->packs_at_run_time), panels.index);
}

// Each column's word holds its codes for the places of the last axis, the first in the lowest bits.
static Expr *packed_nibbles(const Node *node, Expr *code) {
    int last = node->extents.rank - 1;
    Expr *word = NULL;
    for (int i = 0; i < NIBBLES_PER_WORD; i++) {
        Expr *nibble = cast(TYPE_I32, substitute_axis(code, MAX_RANK + last, integer(i)));
        word = i ? binary(OP_OR, word, binary(OP_SHL, nibble, like(nibble, 4 * i))) : nibble;
    }
    Expr *shift = cast(TYPE_I32, times(reduction_over(node->extents).at[last], 4));
    return binary(OP_AND, binary(OP_SHR, packed(node, word, 0), shift), like(word, 15));
}

// What is widened in the kernel keeps its formula, and each load in that is packed.
static Expr *pack_loads(const Node *node, Expr *e) {
    unsigned last = 1U << (MAX_RANK + node->extents.rank - 1);
    if (!uses_axis(e, node->tile->vector_axis))
        return e;
    if (e->op == OP_CAST && e->args[0]->type == TYPE_U4 &&
        node->tile->depth_group == NIBBLES_PER_WORD && e->axes & last)
        return cast(e->type, packed_nibbles(node, e->args[0]));
    if (e->op == OP_LOAD)
        return packed(node, e, node->tile->has_dots ? last : 0);
    Expr **args = NEW_ARRAY(Expr *, e->count);
    for (int i = 0; i < e->count; i++)
        args[i] = pack_loads(node, e->args[i]);
    return expr_rebuild(e, args);
}

static void pack_factor(Node *node) {
    node->factor = widens_factor(node) && !node->packs_at_run_time ? pack_loads(node, node->factor)
                                                                   : packed(node, node->factor, 0);
    node->is_packed = true;
}

static bool widens(const Expr *operand, Type type) {
    return operand->op == OP_CAST && operand->args[0]->op == OP_LOAD &&
           operand->args[0]->type == type;
}

static bool suits_dot_products(const Node *node, const Machine *machine) {
    Type bytes = machine->dots_signed_bytes ? TYPE_I8 : TYPE_U8;
    int last = node->extents.rank - 1;
    return machine->dot_group && last >= 0 && node->term->type == TYPE_I32 &&
           widens(node->term, machine->dot_group == 2 ? TYPE_I16 : bytes) &&
           widens(node->factor, TYPE_I8) && uses_axis(node->factor, MAX_RANK + last) &&
           loads_vectors_along(node->term, MAX_RANK + last, node->extents.at[last],
                               machine->dot_group) &&
           uses_axis(node->term, MAX_RANK + last);
}

// Gives the reduction a last axis that one step takes whole, if it has use for one. Returns its
// size.
static int group_depth(Node *node, const Machine *machine) {
    int group = suits_dot_products(node, machine) ? machine->dot_group : 1;
    Exprs loads = parts_of(node->factor, OP_LOAD);
    FOR_EACH (part, loads)
        group = part->type == TYPE_U4 ? NIBBLES_PER_WORD : group;
    for (int axis = node->extents.rank - 1; axis >= 0 && group > 1; axis--) {
        if (is_value(modulo(node->extents.at[axis], integer(group)), 0)) {
            split_reduction(node, axis, integer(group));
            return group;
        }
    }
    return 1;
}

// Run-time data whose rows are already whole panels are read in place, unless they are so far
// apart that they would crowd into a few sets of the cache.
static bool can_read_in_place(const Node *node) {
    enum { FARTHEST = 1024 };
    int columns = node->tile->vector_axis;
    Expr *extent = result_of(node)->shape.at[columns];
    if (node->factor->op != OP_LOAD || node->extents.rank != 1 ||
        !is_value(modulo(extent, integer(node->tile->granule[columns])), 0))
        return false;
    return typical_stride(node->factor, columns, extent) == 1 &&
           !parts_of(node->factor, OP_MOD).count &&
           (node->tile->rows == 1 ||
            typical_stride(node->factor, MAX_RANK, node->extents.at[0]) < FARTHEST);
}

typedef struct {
    const Machine *machine;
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
    if (node->kind == NODE_CONTRACT) {
        split_divided_axes(node);
        sort_reduction(node);
        node->tile = contraction_tile(node, packer->machine, group_depth(node, packer->machine));
        if (reads_only_constants(node->factor))
            pack_factor(node);
    } else {
        node->tile = plain_tile(node, packer->machine);
    }
    packer->vector_axis = node->tile->vector_axis;
    Rewriter aligner = {align_weight, packer, HAS_LOAD, {0}};
    if (node->tile->lanes > 1 && node->kind == NODE_REDUCE)
        node->term = rewrite(&aligner, node->term);
    if (node->tile->lanes > 1)
        node->value = rewrite(&aligner, node->value);
    return true;
}

void pack_weights(Graph *graph, const Machine *machine) {
    visit_nodes(graph->body, pack_weights_of, &(Packer){.machine = machine});
    prune(graph);
}

static bool pack_data_of(Node *node, void *context) {
    (void)context;
    if (node->kind != NODE_CONTRACT || !is_kernel(node))
        return true;
    // A processor broadcasts float32 data straight from memory, so narrower ones are widened first.
    const Expr *data = widens(node->term, TYPE_F16) ? node->term->args[0] : NULL;
    if (data) {
        Tensor *wide = map(data->tensor->shape,
                           cast(TYPE_F32, load(data->tensor, index_over(data->tensor->shape))));
        memcpy(wide->order, data->tensor->order, sizeof wide->order);
        node->term = load(wide, load_index(data));
    }
    if (!node->is_packed && !reads_cache_in_place(node) && !can_read_in_place(node))
        pack_factor(node);
    return true;
}

void pack_data(Graph *graph) {
    visit_nodes(graph->body, pack_data_of, NULL);
    prune(graph);
}
