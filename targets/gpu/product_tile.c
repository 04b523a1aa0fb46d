// Chooses the tile of a product whose operands pass through local memory, by trying all that fit.
#include "compiler/plan/tuning.h"
#include "targets/gpu/gpu.h"

#include <math.h>
#include <string.h>

typedef struct {
    double batches, rows, columns, depth;
    int lanes, element_bytes;
    int group_size; // 0 if it is free
    int64_t local_bytes;
    const CostModel *costs;
    const Candidate *tuned; // or NULL
    double tuned_cycles;    // once the search has come across it
} Product;

// The order of a candidate's values, as a tuning file has them.
enum { ROWS, VECTORS, ROW_ITEMS, COLUMN_ITEMS, SLICES, DEPTH_STEP, PARAMETERS };

static double count_groups(const Product *product, const int *v) {
    return product->batches * ceil(product->rows / (v[ROWS] * v[ROW_ITEMS])) *
           ceil(product->columns / (v[VECTORS] * product->lanes * v[COLUMN_ITEMS]));
}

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
    double groups = count_groups(product, v);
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
    return blend_bounds(latency, issue, traffic,
                        !product->group_size && is_idle((GroupWork){groups, size}, &costs->groups));
}

static void consider_groups(Candidates *candidates, Product *product, int *v, int size) {
    for (v[SLICES] = 1; v[SLICES] <= 16; v[SLICES] *= 2) {
        for (v[COLUMN_ITEMS] = 4; v[COLUMN_ITEMS] * v[SLICES] <= size; v[COLUMN_ITEMS] *= 2) {
            v[ROW_ITEMS] = size / (v[COLUMN_ITEMS] * v[SLICES]);
            for (v[DEPTH_STEP] = 8; v[DEPTH_STEP] <= 64; v[DEPTH_STEP] *= 2) {
                double cycles = group_cycles(product, v);
                add_candidate(candidates, v, PARAMETERS, cycles);
                if (product->tuned && !memcmp(product->tuned->values, v, PARAMETERS * sizeof *v))
                    product->tuned_cycles = cycles;
            }
        }
    }
}

static Candidates product_candidates(Product *product, const Machine *machine) {
    Candidates candidates = {0};
    int v[PARAMETERS];
    for (int size = SMALLEST_GROUP; size <= machine->group_size; size *= 2) {
        if (product->group_size && size != product->group_size)
            continue;
        for (v[ROWS] = 1; v[ROWS] <= 8; v[ROWS] *= 2)
            for (v[VECTORS] = 1; v[VECTORS] * product->lanes <= 8; v[VECTORS] *= 2)
                consider_groups(&candidates, product, v, size);
    }
    // A tile that has been measured stands, whatever the estimate now thinks of it.
    if (product->tuned && product->tuned->count == PARAMETERS && isfinite(product->tuned_cycles) &&
        find_candidate(candidates, product->tuned) < 0)
        LAST(candidates) = *product->tuned;
    return candidates;
}

double find_rows(const Stage *stage, Tile *tile) {
    double rows = 1;
    for (int axis = 0; axis < result_of(stage->node)->shape.rank; axis++) {
        if (!uses_axis(stage->node->factor, axis)) {
            tile->row_axes |= 1U << axis;
            rows *= (double)planned_span(stage, axis);
        }
    }
    return rows;
}

static Product describe_product(const Stage *stage, const Machine *machine, Tile *tile) {
    const Node *node = stage->node;
    Product product = {.rows = find_rows(stage, tile),
                       .columns = (double)planned_span(stage, tile->vector_axis),
                       .depth = typical_count(node->extents),
                       .lanes = tile->lanes,
                       .element_bytes = type_bytes(node->term->type),
                       .local_bytes = machine->local_bytes,
                       .costs = &machine->costs,
                       .tuned_cycles = INFINITY};
    product.batches = planned_results(stage) / product.rows / product.columns;
    return product;
}

static Product product_of_tile(const Stage *stage, const Machine *machine, int *v) {
    Tile tile = *stage->tile;
    v[ROWS] = tile.rows;
    v[VECTORS] = tile.vectors;
    v[ROW_ITEMS] = tile.group.size / tile.group.slices / tile.group.column_items;
    v[COLUMN_ITEMS] = tile.group.column_items;
    v[SLICES] = tile.group.slices;
    v[DEPTH_STEP] = tile.group.depth_step;
    return describe_product(stage, machine, &tile);
}

double staged_product_cycles(const Stage *stage, const Machine *machine) {
    int v[PARAMETERS];
    Product product = product_of_tile(stage, machine, v);
    return group_cycles(&product, v);
}

double staged_product_groups(const Stage *stage, const Machine *machine) {
    int v[PARAMETERS];
    Product product = product_of_tile(stage, machine, v);
    return count_groups(&product, v);
}

Tile *staged_product_tile(const Stage *stage, const Machine *machine, int group_size,
                          bool is_tuned) {
    const Node *node = stage->node;
    Tile *tile = new_tile(TILE_CONTRACTION, has_vectors(node->term->type) ? machine->lanes : 1);
    tile->vector_axis = column_axis(node);
    Product product = describe_product(stage, machine, tile);
    if (product.rows == 1)
        return NULL;
    product.group_size = group_size;
    // A fused kernel also needs its stages' results, and their partial sums in every type.
    product.local_bytes -= group_size ? local_scratch_bytes(machine) + 32 * (int64_t)group_size : 0;
    product.tuned = is_tuned ? tuned_choice(node, machine, "team") : NULL;
    Candidates candidates = product_candidates(&product, machine);
    tile->decision = is_tuned ? tuned_decision(node, machine, "team", candidates) : NULL;
    const int *v = tile->decision ? chosen_values(tile->decision) : candidates.at[0].values;
    tile->rows = v[ROWS];
    tile->vectors = v[VECTORS];
    tile->group = (WorkGroup){v[ROW_ITEMS] * v[COLUMN_ITEMS] * v[SLICES], v[SLICES],
                              v[COLUMN_ITEMS], v[DEPTH_STEP]};
    return tile;
}
