// Prepares the operands of products that only a run knows. Weights have been packed already.
#include "compiler/passes/passes.h"
#include "compiler/tensorlib/invariants.h"
#include "targets/cpu/processor.h"

// Whether the steps of a reduction read so far apart, and so often, that they would push one
// another out of L2, in which such a stride reaches only a few sets.
static bool crowds_cache(const Node *node, const Expr *operand) {
    enum { FAR = 256, SPAN = 1 << 16 }; // elements
    int last = node->extents.rank - 1;
    double stride = typical_stride(operand, MAX_RANK + last, node->extents.at[last]);
    return stride >= FAR && stride * typical_count(node->extents) > SPAN;
}

static int64_t count_rows(const Node *node, const Tile *tile) {
    Dims rows = {0};
    for (int axis = 0; axis < result_of(node)->shape.rank; axis++)
        if (tile->row_axes >> axis & 1)
            dims_push(&rows, result_of(node)->shape.at[axis]);
    return (int64_t)typical_count(rows);
}

enum { FEWEST_READS = 4 }; // of each element, for a copy to pay

// Run-time data whose rows are already whole panels are read in place, unless they are so far
// apart that they would crowd into a few sets of the cache.
static bool can_read_in_place(const Node *node, const Tile *tile) {
    enum { FARTHEST = 1024 };
    int columns = tile->vector_axis;
    Expr *extent = result_of(node)->shape.at[columns];
    if (node->factor->op != OP_LOAD || node->extents.rank != 1 ||
        !is_value(modulo(extent, integer(tile->granule[columns])), 0))
        return false;
    if (count_rows(node, tile) >= (int64_t)FEWEST_READS * tile->rows &&
        crowds_cache(node, node->factor))
        return false;
    return typical_stride(node->factor, columns, extent) == 1 &&
           !parts_of(node->factor, OP_MOD).count &&
           (tile->rows == 1 ||
            typical_stride(node->factor, MAX_RANK, node->extents.at[0]) < FARTHEST);
}

// A processor broadcasts whole words of data straight from memory, so narrow ones are widened
// first.
static void widen_data(Node *node, Type narrow, Type type) {
    const Expr *data = widened_load(node->term, narrow);
    if (!data)
        return;
    Tensor *source = data->tensor;
    Tensor *wide = map(source->shape, cast(type, load(source, index_over(source->shape))));
    for (int i = 0; i < source->shape.rank; i++)
        wide->layout.order[i] = source->layout.order[i];
    node->term = cast(node->term->type, load_if(load_guard(data), wide, load_index(data)));
}

// So that a copy of it is no more work than the product, at any size.
static bool reads_most_of(const Node *node, const Tile *tile, const Expr *data) {
    Dims shape = data->tensor->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (data->args[axis]->flags & (HAS_LOAD | HAS_SYMBOL) ||
            (!data->args[axis]->axes && !is_value(shape.at[axis], 1)))
            return false;
    return typical_count(shape) <=
           2 * typical_count(node->extents) * (double)count_rows(node, tile);
}

// A weight's gradient reads its data down their columns. A copy in panels makes that one stream.
static void pack_columns(Node *node, const Tile *tile) {
    enum { WIDTH = 16 }; // a line of the cache
    const Expr *data = node->term;
    if (data->op != OP_LOAD || data->type != TYPE_F32 || !node->extents.rank || tile->lanes == 1 ||
        data->tensor->is_constant || !crowds_cache(node, data) ||
        !reads_most_of(node, tile, data) ||
        typical_value(result_of(node)->shape.at[tile->vector_axis]) <
            (int64_t)FEWEST_READS * tile->granule[tile->vector_axis])
        return;
    Tensor *source = data->tensor;
    int inner = innermost_axis(source);
    Expr *column = data->args[inner];
    if (!column->axes || column->axes & ~tile->row_axes || source->shape.rank == MAX_RANK ||
        !is_value(modulo(source->shape.at[inner], integer(WIDTH)), 0))
        return;
    Dims shape = DIMS(divide(source->shape.at[inner], integer(WIDTH)));
    Dims index = DIMS(divide(column, integer(WIDTH)));
    Dims from = source->shape;
    for (int i = 0; i < from.rank; i++) {
        int axis = source->layout.order[i];
        if (axis == inner)
            continue;
        from.at[axis] = axis_variable(shape.rank, source->shape.at[axis]);
        dims_push(&shape, source->shape.at[axis]);
        dims_push(&index, data->args[axis]);
    }
    dims_push(&shape, integer(WIDTH));
    dims_push(&index, modulo(column, integer(WIDTH)));
    Dims i = index_over(shape);
    from.at[inner] = add(times(i.at[0], WIDTH), i.at[i.rank - 1]);
    Tensor *panels = map(shape, load(source, from));
    panels->producer->label = "pack";
    panels->layout.is_fixed = true;
    node->term = load_if(load_guard(data), panels, index);
}

typedef struct {
    const Table *tiles;
    Table panels; // a formula -> the last tensor that was packed by it
} Packer;

// The gradients of a cell's two matrices multiply by the same tensor.
static Expr *shared_panels(Table *panels, Expr *factor) {
    Tensor *packed = factor->op == OP_LOAD ? factor->tensor : NULL;
    if (!packed || !packed->layout.is_packed || packed->producer->value->op != OP_LOAD ||
        packed->producer->value->tensor->storage != STORAGE_WORKSPACE)
        return factor;
    Tensor *earlier = table_get(panels, packed->producer->value);
    if (earlier && earlier->producer->region == packed->producer->region &&
        dims_equal(earlier->shape, packed->shape))
        return load(earlier, load_index(factor));
    table_set(panels, packed->producer->value, packed);
    return factor;
}

static bool pack_data_of(Node *node, void *context) {
    Packer *packer = context;
    if (node->kind != NODE_CONTRACT || !is_kernel(node))
        return true;
    const Tile *tile = table_get(packer->tiles, node);
    widen_data(node, TYPE_F16, TYPE_F32);
    if (tile->microkernel->widens_bytes)
        widen_data(node, TYPE_U8, TYPE_I16);
    pack_columns(node, tile);
    if (!has_packed_factor(node) && !reads_cache_in_place(node) && !can_read_in_place(node, tile))
        node->factor = shared_panels(&packer->panels, tile->microkernel->pack(node, tile));
    return true;
}

static bool is_packed(const Tensor *tensor) {
    return tensor->layout.is_packed;
}

void pack_data(Graph *graph, const Table *tiles) {
    visit_nodes(graph->body, pack_data_of, &(Packer){tiles});
    // Weights that are being trained are packed once, not in each trip. Inner loops come first.
    Nodes nodes = all_nodes(graph->body);
    for (int i = nodes.count - 1; i >= 0; i--)
        if (nodes.at[i]->kind == NODE_LOOP)
            hoist_invariants(nodes.at[i], is_packed);
    prune(graph);
}
