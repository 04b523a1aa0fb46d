// Prepares the operands of products that only a run knows. Weights have been packed already.
#include "compiler/passes/passes.h"
#include "targets/cpu/processor.h"

// Run-time data whose rows are already whole panels are read in place, unless they are so far
// apart that they would crowd into a few sets of the cache.
static bool can_read_in_place(const Node *node, const Tile *tile) {
    enum { FARTHEST = 1024 };
    int columns = tile->vector_axis;
    Expr *extent = result_of(node)->shape.at[columns];
    if (node->factor->op != OP_LOAD || node->extents.rank != 1 ||
        !is_value(modulo(extent, integer(tile->granule[columns])), 0))
        return false;
    return typical_stride(node->factor, columns, extent) == 1 &&
           !parts_of(node->factor, OP_MOD).count &&
           (tile->rows == 1 ||
            typical_stride(node->factor, MAX_RANK, node->extents.at[0]) < FARTHEST);
}

// A processor broadcasts float32 data straight from memory, so narrower ones are widened first.
static void widen_data(Node *node) {
    const Expr *data = widened_load(node->term, TYPE_F16);
    if (!data)
        return;
    Tensor *source = data->tensor;
    Tensor *wide = map(source->shape, cast(TYPE_F32, load(source, index_over(source->shape))));
    for (int i = 0; i < source->shape.rank; i++)
        wide->layout.order[i] = source->layout.order[i];
    node->term = load(wide, load_index(data));
}

static bool pack_data_of(Node *node, void *tiles) {
    if (node->kind != NODE_CONTRACT || !is_kernel(node))
        return true;
    widen_data(node);
    const Tile *tile = table_get(tiles, node);
    if (!has_packed_factor(node) && !reads_cache_in_place(node) && !can_read_in_place(node, tile))
        node->factor = tile->microkernel->pack(node, tile);
    return true;
}

void pack_data(Graph *graph, const Table *tiles) {
    visit_nodes(graph->body, pack_data_of, (void *)tiles);
    prune(graph);
}
