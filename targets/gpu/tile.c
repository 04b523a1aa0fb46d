// Chooses how work-items share a node. The estimates only rank alternatives; `dnnc tune` measures
// them.
#include "targets/gpu/gpu.h"

#include "targets/cpu/processor.h"

#include <math.h>

double planned_results(const Stage *stage) {
    double count = 1;
    for (int axis = 0; axis < result_of(stage->node)->shape.rank; axis++)
        count *= (double)planned_span(stage, axis);
    return count;
}

// The largest power of two that is at most `n`, within bounds.
static int power_within(double n, int least, int most) {
    int power = least;
    while (power < most && 2 * power <= n)
        power *= 2;
    return power;
}

// ---- Maps and windows

static bool is_vectorizable(const Stage *stage, int axis, int lanes) {
    const Node *node = stage->node;
    if (axis < 0 || stage->spans[axis].step)
        return false;
    Expr *extent = result_of(node)->shape.at[axis];
    return loads_vectors_along(node->value, axis, extent, lanes) &&
           (!node->term || loads_vectors_along(reduced_term(node), axis, extent, lanes));
}

// Neighbouring work-items coalesce their loads either way, so vectors and rows, which save
// instructions, are only for results that leave enough work-items.
static Tile *window_tile(const Stage *stage, const Machine *machine) {
    enum { MOST_WINDOW_ROWS = 4 };
    const Node *node = stage->node;
    const Tensor *result = result_of(node);
    int axis = innermost_axis(result);
    Machine one_lane = *machine;
    one_lane.lanes = 1;
    Tile *tile = plain_tile(node, &one_lane);
    tile->is_whole_task = true;
    int busy_items = machine->costs.groups.busy_items;
    double items = typical_count(result->shape);
    bool is_unrolled = false;
    for (int i = 0; i < result->shape.rank; i++)
        is_unrolled = is_unrolled || tile->granule[i] > 1;
    if (!is_unrolled && items >= busy_items * machine->lanes &&
        is_vectorizable(stage, axis, machine->lanes))
        tile->lanes = machine->lanes;
    for (int i = result->shape.rank - 1; node->term && i >= 0; i--) {
        Expr *extent = result->shape.at[result->layout.order[i]];
        if (result->layout.order[i] == axis || is_value(extent, 1))
            continue;
        // Neighbours share their loads only where a window slides.
        if (tile->lanes > 1 && is_constant(extent) && typical_count(node->extents) <= 49)
            tile->rows = power_within(items / tile->lanes / busy_items, 1, MOST_WINDOW_ROWS);
        while (extent->lo % tile->rows)
            tile->rows /= 2;
        tile->row_axes = tile->rows > 1 ? 1U << result->layout.order[i] : 0;
        break;
    }
    branch_if_idle(node, tile, machine);
    return tile;
}

// ---- Reductions that work-items share

// The reduction axis along which the data lie, unless they lie along the result's.
static int row_axis(const Node *node) {
    if (!node->factor)
        return contiguous_reduction_axis(node, innermost_axis(result_of(node)));
    int last = node->extents.rank - 1;
    int columns = column_axis(node);
    return !has_packed_factor(node) && last >= 0 &&
                   least_stride(node->factor, MAX_RANK + last, node->extents.at[last]) <
                       least_stride(node->factor, columns, result_of(node)->shape.at[columns])
               ? MAX_RANK + last
               : -1;
}

// With a `group_size` of 0, the node has the whole GPU and may choose one.
static Tile *shared_reduction_tile(const Stage *stage, const Machine *machine, int group_size) {
    enum { FEWEST_STEPS = 2, COALESCED_ITEMS = 16 };
    const Node *node = stage->node;
    int axis = row_axis(node);
    Tile *tile = new_tile(axis >= 0 ? TILE_ROW : TILE_WINDOW, 1);
    if (axis >= 0) {
        if (loads_vectors_along(reduced_term(node), axis, node->extents.at[axis - MAX_RANK],
                                machine->lanes))
            tile->lanes = machine->lanes;
    } else {
        axis = node->factor ? column_axis(node) : innermost_axis(result_of(node));
        if (has_packed_factor(node) ? has_vectors(node->term->type)
                                    : is_vectorizable(stage, axis, machine->lanes))
            tile->lanes = machine->lanes;
    }
    tile->vector_axis = axis;
    bool is_row = tile->form == TILE_ROW;
    double results = planned_results(stage) / (is_row ? 1 : tile->lanes);
    double steps = typical_count(node->extents) / (is_row ? tile->lanes : 1);
    int size = group_size ? group_size : machine->group_size;
    double wanted = (group_size ? group_size : 2 * machine->costs.groups.busy_items) / results;
    int side_by_side = is_row ? 1 : power_within(results, 1, COALESCED_ITEMS / tile->lanes);
    // Half as many still read whole sectors of memory, and make twice as many work-groups.
    if (!group_size && side_by_side * tile->lanes == COALESCED_ITEMS &&
        results / side_by_side < machine->costs.groups.compute_units)
        side_by_side = MAX(side_by_side / 2, 1);
    int slices =
        power_within(fmin(is_row ? fmax(wanted, COALESCED_ITEMS) : wanted, steps / FEWEST_STEPS), 1,
                     size / side_by_side);
    if (!group_size)
        size = power_within(results * slices / machine->costs.groups.compute_units,
                            MAX(SMALLEST_GROUP, slices * side_by_side), size);
    tile->group = (WorkGroup){.size = size, .slices = slices};
    return tile;
}

// ---- Products

// Without local memory, a work-item takes as many results as leave the device enough work-items.
static Tile *direct_tile(const Stage *stage, const Machine *machine) {
    const Node *node = stage->node;
    int axis = column_axis(node);
    Dims shape = result_of(node)->shape;
    bool takes_vectors =
        has_packed_factor(node)
            ? has_vectors(node->term->type)
            : loads_vectors_along(node->factor, axis, shape.at[axis], machine->lanes);
    Tile *tile = new_tile(TILE_CONTRACTION, takes_vectors ? machine->lanes : 1);
    tile->vector_axis = axis;
    double rows = find_rows(stage, tile);
    double columns = (double)planned_span(stage, axis);
    double share = planned_results(stage) / tile->lanes / machine->costs.groups.busy_items;
    tile->rows = power_within(fmin(share, rows), 1, 4);
    tile->vectors =
        power_within(fmin(share / tile->rows, columns / tile->lanes), 1, takes_vectors ? 2 : 4);
    return tile;
}

static Tile *product_tile(const Stage *stage, const Machine *machine, int group_size,
                          bool is_tuned) {
    if (!machine->group_size)
        return direct_tile(stage, machine);
    Tile *tile = staged_product_tile(stage, machine, group_size, is_tuned);
    return tile ? tile : shared_reduction_tile(stage, machine, group_size);
}

static const Tile *tile_alone(const Node *node, const Machine *machine, bool is_tuned) {
    enum { SHORT_REDUCTION = 32 };
    const Stage *stage = &(Stage){node};
    if (node->factor)
        return product_tile(stage, machine, 0, is_tuned);
    if (node->term && machine->group_size) {
        Tile *tile = shared_reduction_tile(stage, machine, 0);
        if (tile->form == TILE_ROW ||
            (tile->group.slices > 1 && typical_count(node->extents) > SHORT_REDUCTION))
            return tile;
    }
    return window_tile(stage, machine);
}

const Tile *choose_gpu_tile(const Node *node, const Microkernel *microkernel,
                            const Machine *machine) {
    ASSERT(!microkernel);
    return tile_alone(node, machine, true);
}

const Tile *estimated_tile(const Node *node, const Machine *machine) {
    return tile_alone(node, machine, false);
}

const Tile *tile_in_group(const Stage *stage, const Machine *machine, int group_size) {
    const Node *node = stage->node;
    if (node->term)
        return node->factor ? product_tile(stage, machine, group_size, false)
                            : shared_reduction_tile(stage, machine, group_size);
    Tile *tile = new_tile(TILE_WINDOW, 1);
    tile->vector_axis = innermost_axis(result_of(node));
    if (planned_results(stage) >= 2 * group_size &&
        is_vectorizable(stage, tile->vector_axis, machine->lanes))
        tile->lanes = machine->lanes;
    tile->group = (WorkGroup){.size = group_size, .slices = 1};
    return tile;
}
