// Chooses each node's register tile from its shapes and the machine.
#include "compiler/plan/tuning.h"
#include "targets/cpu/processor.h"

// A step waits for the slowest of its multiply-adds, its loads and the panel's way from the cache.
static double tile_cycles(const Machine *machine, int64_t rows, int vectors, int64_t depth) {
    const CostModel *costs = &machine->costs;
    double vector_bytes = 4.0 * machine->lanes;
    double panel_bytes = (double)depth * vectors * vector_bytes;
    bool fits_l1 = panel_bytes <= costs->cache_share.panel * (double)machine->l1_bytes;
    double products = (double)rows * vectors / costs->multiply_adds_per_cycle;
    double loads = (double)(rows + vectors) / costs->loads_per_cycle;
    double fetch = fits_l1 ? 0 : vectors * vector_bytes / costs->l2_bytes_per_cycle;
    double step = MAX(MAX(products, costs->multiply_add_latency), MAX(loads, fetch)) +
                  costs->exposed_load_share * (loads + fetch);
    return (double)depth * step + 4 * products + 16;
}

double panel_cycles(const Machine *machine, int tile_rows, int vectors, int64_t rows,
                    int64_t depth) {
    int64_t whole_tiles = rows / tile_rows;
    return (double)whole_tiles * tile_cycles(machine, tile_rows, vectors, depth) +
           (rows % tile_rows ? tile_cycles(machine, rows % tile_rows, vectors, depth) : 0);
}

enum { CYCLES_TO_KEEP = 2 }; // a widened vector in scratch

static double cycles_to_widen(const Node *node, const Microkernel *microkernel, int rows) {
    return microkernel->widening_cycles ? microkernel->widening_cycles(node, rows) : 0;
}

bool widens_panels_once(const Node *node, const Tile *tile, const Machine *machine, int64_t rows) {
    double saved = cycles_to_widen(node, tile->microkernel, tile->rows) *
                   (double)(ceil_quotient(rows, tile->rows) - 1);
    return tile->lanes > 1 && dims_are_static(node->extents) && saved > CYCLES_TO_KEEP &&
           typical_count(node->extents) * tile->granule[tile->vector_axis] * sizeof(float) <=
               machine->costs.cache_share.widened * (double)machine->l2_bytes;
}

double widening_cycles(const Node *node, const Tile *tile, const Machine *machine, int64_t rows) {
    double each = cycles_to_widen(node, tile->microkernel, tile->rows);
    return typical_count(node->extents) * tile->vectors *
           (widens_panels_once(node, tile, machine, rows)
                ? each + CYCLES_TO_KEEP
                : each * (double)ceil_quotient(rows, tile->rows));
}

int remainder_rows(int tile_rows, int vectors) {
    return MIN(MAX(8 / vectors, 1), MAX(2 * tile_rows / 3, 1));
}

// Each is its rows, then its vectors. Each vector of weights takes `widening` cycles more. A tile
// spans whole panels of `panel_width`, unless that is 0 or the tile has all the columns.
static Candidates register_tiles(const Machine *machine, int lanes, int64_t rows, int64_t columns,
                                 int64_t depth, double widening, int panel_width,
                                 unsigned vector_counts) {
    Candidates candidates = {0};
    int fixed = machine->panel_width ? MIN(machine->panel_width / lanes, MOST_VECTORS) : 0;
    for (int vectors = MAX(fixed, 1); vectors <= (fixed ? fixed : MOST_VECTORS); vectors++) {
        if ((panel_width && vectors * lanes % panel_width && (int64_t)vectors * lanes < columns) ||
            (vector_counts && !(vector_counts >> vectors & 1)))
            continue;
        for (int height = 1; height <= MIN(rows, MOST_ROWS); height++) {
            if (height > 1 ? (height + 1) * vectors + 1 > machine->registers
                           : !fixed && vectors + 1 > machine->registers)
                break;
            double cycles = (double)ceil_quotient(columns, (int64_t)vectors * lanes) *
                            (panel_cycles(machine, height, vectors, rows, depth) +
                             widening * (double)(ceil_quotient(rows, height) * vectors * depth));
            add_candidate(&candidates, (int[]){height, vectors}, 2, cycles);
        }
    }
    return candidates;
}

double product_cycles(const Machine *machine, int64_t rows, int64_t columns, int64_t depth) {
    return register_tiles(machine, machine->lanes, MAX(rows, 1), columns, depth, 0, 0, 0)
        .at[0]
        .cycles;
}

// A convolution's rows are the places of its window, and it seldom has just one.
static bool slides_a_window(const Node *node, const Tile *tile) {
    const Expr *data = main_load(node);
    for (int axis = 0; data && axis < data->tensor->shape.rank; axis++)
        if (data->args[axis]->axes & tile->row_axes && data->args[axis]->axes >> MAX_RANK &&
            data->args[axis]->op == OP_ADD && node->extents.rank > 1 &&
            !is_constant(data->tensor->shape.at[axis]))
            return true;
    return false;
}

int panels_for_one_row(const Node *node, const Tile *tile, int64_t panels) {
    enum { MOST_ROW_AXES = 2, MOST_PANELS = 4 }; // a batch and its tokens; images have more rows
    Dims shape = result_of(node)->shape;
    if (tile->rows == 1 || tile->lanes == 1 || slides_a_window(node, tile) ||
        __builtin_popcount(tile->row_axes) > MOST_ROW_AXES)
        return 1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (tile->row_axes >> axis & 1 && shape.at[axis]->lo > 1)
            return 1;
    int vectors = tile->microkernel->most_row_vectors;
    int most = (int)MAX(MIN(MIN(vectors / tile->vectors, MOST_PANELS), panels), 1);
    return most > 3 && panels % most && panels % (most - 1) == 0 ? most - 1 : most;
}

int lanes_for(const Node *node, const Machine *machine) {
    Type type = (node->term ? node->term : node->value)->type;
    return has_vectors(type) || (type == TYPE_BOOL && !node->term) ? machine->lanes : 1;
}

static Tile *contraction_tile(const Node *node, const Microkernel *microkernel,
                              const Machine *machine) {
    Tile *tile = new_tile(TILE_CONTRACTION, lanes_for(node, machine));
    Dims shape = result_of(node)->shape;
    tile->vector_axis = column_axis(node);
    int64_t rows = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!uses_axis(node->factor, axis) && !is_value(shape.at[axis], 1)) {
            tile->row_axes |= 1U << axis;
            rows = MIN(rows * planned_extent(shape.at[axis]), MAX_EXTENT);
        }
    }
    tile->microkernel = microkernel;
    Machine spare = *machine;
    spare.registers -= microkernel->spare_registers;
    // Integer products that wait in spare registers take a second instruction to be added, and a
    // sum waits only for that.
    if (microkernel->spare_registers && node->term->type == TYPE_I32 && rows > 1 &&
        tile->lanes > 1) {
        spare.costs.multiply_adds_per_cycle /= 2;
        spare.costs.multiply_add_latency = 1;
    }
    if (microkernel->groups_scalars) {
        spare.registers *= machine->lanes / 2;
        spare.panel_width = MOST_VECTORS;
    }
    if (machine->common_panel_width && reads_only_weights(node->factor) &&
        !node->packs_at_run_time && is_constant(shape.at[tile->vector_axis])) {
        if (tile->lanes > 1)
            tile->panel_width = machine->common_panel_width;
        else
            spare.panel_width = MOST_VECTORS;
    }
    // A task with many rows widens each panel only once, so just a share of that counts here.
    double widening = 0.25 * cycles_to_widen(node, microkernel, MOST_ROWS);
    tile->decision = tuned_decision(
        node, machine, "tile",
        register_tiles(&spare, tile->lanes, rows, planned_extent(shape.at[tile->vector_axis]),
                       depth_in_instructions(node, microkernel), widening, tile->panel_width,
                       microkernel->vector_counts));
    const int *best = chosen_values(tile->decision);
    tile->rows = best[0];
    tile->vectors = best[1];
    tile->granule[tile->vector_axis] = tile->lanes * tile->vectors;
    return tile;
}

const Tile *choose_register_tile(const Node *node, const Microkernel *microkernel,
                                 const Machine *machine) {
    return microkernel ? contraction_tile(node, microkernel, machine) : plain_tile(node, machine);
}
