// Chooses how work-items share a node. The estimates only rank alternatives; `dnnc tune` measures
// them.
#include "targets/gpu/gpu.h"

#include "compiler/plan/tuning.h"
#include "targets/cpu/processor.h"

#include <math.h>

enum { SMALLEST_GROUP = 64 };

static double planned_results(const Stage *stage) {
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
    int slices =
        power_within(fmin(is_row ? fmax(wanted, COALESCED_ITEMS) : wanted, steps / FEWEST_STEPS), 1,
                     size / side_by_side);
    if (!group_size)
        size = power_within(results * slices / machine->costs.groups.compute_units,
                            MAX(SMALLEST_GROUP, slices * side_by_side), size);
    tile->group = (WorkGroup){.size = size, .slices = slices};
    return tile;
}

// ---- Contractions

typedef struct {
    double batches, rows, columns, depth;
    int lanes, element_bytes;
    int group_size; // 0 if it is free
    int64_t local_bytes;
    const CostModel *costs;
} Product;

// The order of a candidate's values, as a tuning file has them.
enum { ROWS, VECTORS, ROW_ITEMS, COLUMN_ITEMS, SLICES, DEPTH_STEP, PARAMETERS };

static double group_cycles(const Product *product, const int *v) {
    enum { MOST_REGISTERS = 64, MOST_FETCHED = 24, INSTRUCTIONS_PER_FETCH = 4, EPILOGUE = 8 };
    const CostModel *costs = product->costs;
    int size = v[ROW_ITEMS] * v[COLUMN_ITEMS] * v[SLICES];
    int height = v[ROWS] * v[ROW_ITEMS];
    int width = v[VECTORS] * product->lanes * v[COLUMN_ITEMS];
    int sums = v[ROWS] * v[VECTORS] * product->lanes;
    int fetched = (int)ceil_quotient((int64_t)(height + width) * v[DEPTH_STEP], size);
    int64_t staged = (int64_t)height * (v[DEPTH_STEP] + BANK_PADDING) +
                     (int64_t)v[DEPTH_STEP] * (width + BANK_PADDING);
    int64_t local = MAX(staged, v[SLICES] > 1 ? size * sums : 0) * product->element_bytes;
    int words = product->element_bytes / 4;
    if (v[DEPTH_STEP] < 4 * v[SLICES] || local > product->local_bytes ||
        sums * words > MOST_REGISTERS || fetched * words > MOST_FETCHED)
        return INFINITY;
    double groups =
        product->batches * ceil(product->rows / height) * ceil(product->columns / width);
    double steps = ceil(product->depth / v[DEPTH_STEP]);
    double step =
        (double)v[DEPTH_STEP] / v[SLICES] * (sums + v[ROWS] + v[VECTORS] * product->lanes) +
        fetched * INSTRUCTIONS_PER_FETCH + 20;
    double ending = sums * (EPILOGUE + 2.0 * v[SLICES]) + 100;
    double turns = product->group_size ? groups : ceil(groups / costs->groups.compute_units);
    double resident = product->group_size ? 1 : fmax(1, 32768.0 / (size * (sums + fetched + 32)));
    double latency = ceil(turns / resident) *
                     (costs->groups.memory_latency +
                      steps * fmax(2 * step, costs->groups.memory_latency) + 2 * ending);
    double issue =
        turns * (steps * step + ending / v[SLICES]) * size / costs->groups.lanes_per_unit;
    double traffic = groups * steps * v[DEPTH_STEP] * (height + width) * product->element_bytes /
                     costs->groups.cache_bytes_per_cycle;
    return fmax(fmax(latency, issue), traffic) + 0.25 * (latency + issue + traffic);
}

static void consider_groups(Candidates *candidates, const Product *product, int *v, int size) {
    for (v[SLICES] = 1; v[SLICES] <= 16; v[SLICES] *= 2) {
        for (v[COLUMN_ITEMS] = 4; v[COLUMN_ITEMS] * v[SLICES] <= size; v[COLUMN_ITEMS] *= 2) {
            v[ROW_ITEMS] = size / (v[COLUMN_ITEMS] * v[SLICES]);
            for (v[DEPTH_STEP] = 8; v[DEPTH_STEP] <= 64; v[DEPTH_STEP] *= 2)
                add_candidate(candidates, v, PARAMETERS, group_cycles(product, v));
        }
    }
}

static Candidates product_candidates(const Product *product, const Machine *machine) {
    Candidates candidates = {0};
    int v[PARAMETERS];
    for (int size = SMALLEST_GROUP; size <= machine->group_size; size *= 2) {
        if (product->group_size && size != product->group_size)
            continue;
        for (v[ROWS] = 1; v[ROWS] <= 8; v[ROWS] *= 2)
            for (v[VECTORS] = 1; v[VECTORS] * product->lanes <= 8; v[VECTORS] *= 2)
                consider_groups(&candidates, product, v, size);
    }
    return candidates;
}

static Product describe_product(const Stage *stage, const Machine *machine, Tile *tile) {
    const Node *node = stage->node;
    Product product = {.batches = 1,
                       .rows = 1,
                       .depth = typical_count(node->extents),
                       .lanes = tile->lanes,
                       .element_bytes = type_bytes(node->term->type),
                       .local_bytes = machine->local_bytes,
                       .costs = &machine->costs};
    Dims shape = result_of(node)->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        double span = (double)planned_span(stage, axis);
        if (axis == tile->vector_axis) {
            product.columns = span;
        } else if (uses_axis(node->factor, axis)) {
            product.batches *= span;
        } else {
            tile->row_axes |= 1U << axis;
            product.rows *= span;
        }
    }
    return product;
}

// A tuning file may choose for a node that has the whole GPU.
static Tile *product_tile(const Stage *stage, const Machine *machine, int group_size) {
    const Node *node = stage->node;
    enum { PARTIAL_SUMS_BYTES = 4 << 10 }; // of the other stages, in every type
    Tile *tile = new_tile(TILE_CONTRACTION, has_vectors(node->term->type) ? machine->lanes : 1);
    tile->vector_axis = column_axis(node);
    Product product = describe_product(stage, machine, tile);
    if (product.rows == 1)
        return shared_reduction_tile(stage, machine, group_size);
    product.group_size = group_size;
    product.local_bytes -= group_size ? LOCAL_SCRATCH_BYTES + PARTIAL_SUMS_BYTES : 0;
    Candidates candidates = product_candidates(&product, machine);
    tile->decision = group_size ? NULL : tuned_decision(node, machine, "team", candidates);
    const int *v = tile->decision ? chosen_values(tile->decision) : candidates.at[0].values;
    tile->rows = v[ROWS];
    tile->vectors = v[VECTORS];
    tile->group = (WorkGroup){v[ROW_ITEMS] * v[COLUMN_ITEMS] * v[SLICES], v[SLICES],
                              v[COLUMN_ITEMS], v[DEPTH_STEP]};
    return tile;
}

const Tile *choose_gpu_tile(const Node *node, const Microkernel *microkernel,
                            const Machine *machine) {
    enum { SHORT_REDUCTION = 32 };
    ASSERT(!microkernel);
    const Stage *stage = &(Stage){node};
    if (node->factor)
        return product_tile(stage, machine, 0);
    if (node->term) {
        Tile *tile = shared_reduction_tile(stage, machine, 0);
        if (tile->form == TILE_ROW ||
            (tile->group.slices > 1 && typical_count(node->extents) > SHORT_REDUCTION))
            return tile;
    }
    return window_tile(stage, machine);
}

const Tile *tile_in_group(const Stage *stage, const Machine *machine, int group_size) {
    const Node *node = stage->node;
    if (node->term)
        return node->factor ? product_tile(stage, machine, group_size)
                            : shared_reduction_tile(stage, machine, group_size);
    Tile *tile = new_tile(TILE_WINDOW, 1);
    tile->vector_axis = innermost_axis(result_of(node));
    if (planned_results(stage) >= 2 * group_size &&
        is_vectorizable(stage, tile->vector_axis, machine->lanes))
        tile->lanes = machine->lanes;
    tile->group = (WorkGroup){.size = group_size, .slices = 1};
    return tile;
}
