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
    double step =
        MAX(MAX(products, costs->multiply_add_latency), MAX(loads, fetch)) + 0.1 * (loads + fetch);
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

// Each is its rows, then its vectors. Each vector of weights takes `widening` cycles more.
static Candidates register_tiles(const Machine *machine, int lanes, int64_t rows, int64_t columns,
                                 int64_t depth, double widening) {
    Candidates candidates = {0};
    int fixed = machine->panel_width ? MIN(machine->panel_width / lanes, MOST_VECTORS) : 0;
    for (int vectors = MAX(fixed, 1); vectors <= (fixed ? fixed : MOST_VECTORS); vectors++) {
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
    return register_tiles(machine, machine->lanes, MAX(rows, 1), columns, depth, 0).at[0].cycles;
}

int panels_for_one_row(const Node *node, const Tile *tile, int64_t panels) {
    enum { MOST_ROW_AXES = 2, MOST_PANELS = 4 }; // a batch and its tokens; images have more rows
    Dims shape = result_of(node)->shape;
    if (tile->rows == 1 || tile->lanes == 1 || __builtin_popcount(tile->row_axes) > MOST_ROW_AXES)
        return 1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (tile->row_axes >> axis & 1 && shape.at[axis]->lo > 1)
            return 1;
    int vectors = tile->microkernel->most_row_vectors;
    int most = (int)MAX(MIN(MIN(vectors / tile->vectors, MOST_PANELS), panels), 1);
    return most > 3 && panels % most && panels % (most - 1) == 0 ? most - 1 : most;
}

static int lanes_for(const Node *node, const Machine *machine) {
    return has_vectors((node->term ? node->term : node->value)->type) ? machine->lanes : 1;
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
    // A task with many rows widens each panel only once, so just a share of that counts here.
    double widening = 0.25 * cycles_to_widen(node, microkernel, MOST_ROWS);
    tile->decision = tuned_decision(
        node, machine, "tile",
        register_tiles(&spare, tile->lanes, rows, planned_extent(shape.at[tile->vector_axis]),
                       depth_in_instructions(node, microkernel), widening));
    const int *best = chosen_values(tile->decision);
    tile->rows = best[0];
    tile->vectors = best[1];
    tile->granule[tile->vector_axis] = tile->lanes * tile->vectors;
    return tile;
}

// Unrolls the axes that pick, whole or by their remainder, so that the options share their work.
static void unroll_picks(Tile *tile, Expr *value) {
    enum { MOST_PLACES = 64 };
    int places = 1;
    Exprs picks = parts_of(value, OP_PICK);
    FOR_EACH (choice, picks) {
        const Expr *position = choice->args[0];
        int options = choice->count - 1;
        const Expr *axis = position->op == OP_MOD && is_value(position->args[1], options)
                               ? position->args[0]
                               : position;
        if (!is_variable(axis, VARIABLE_AXIS) || !(choice->flags & HAS_LOAD) ||
            position->hi != options - 1)
            continue;
        int at = axis->variable->position;
        if (at != tile->vector_axis && tile->granule[at] == 1 && places * options <= MOST_PLACES) {
            tile->granule[at] = options;
            places *= options;
        }
    }
}

// A copy that interleaves a few sources, as a channel shuffle does, would have to be gathered lane
// by lane. Unrolled by their number, it is one plain load and store for each element.
static void unroll_interleaving(Tile *tile, Expr *value) {
    enum { MOST_SOURCES = 8 };
    Exprs remainders = value->op == OP_LOAD ? parts_of(value, OP_MOD) : (Exprs){0};
    FOR_EACH (remainder, remainders) {
        const Expr *count = remainder->args[1];
        if (tile->vector_axis >= 0 && remainder->axes == 1U << tile->vector_axis &&
            is_constant(count) && count->lo > 1 && count->lo <= MOST_SOURCES) {
            tile->granule[tile->vector_axis] = (int)count->lo;
            tile->vector_axis = -1;
        }
    }
}

// So is a copy whose innermost axes are too short for a vector, such as an image's three colours.
static void unroll_short_axes(Tile *tile, const Node *node) {
    enum { SHORT = 4, MOST_PLACES = 16 };
    const Tensor *result = result_of(node);
    int axis = tile->vector_axis;
    const Expr *source =
        node->value->op == OP_LOAD || node->is_operand_copy ? main_load(node) : NULL;
    if (axis < 0 || !source || result->shape.at[axis]->hi > SHORT ||
        typical_stride(source, axis, result->shape.at[axis]) <= 1)
        return;
    int64_t places = 1;
    for (int i = result->shape.rank - 1; i >= 0; i--) {
        const Expr *extent = result->shape.at[result->layout.order[i]];
        if (!is_constant(extent) || extent->lo > SHORT || (places *= extent->lo) > MOST_PLACES)
            break;
        tile->granule[result->layout.order[i]] = (int)extent->lo;
        tile->vector_axis = -1;
    }
}

// Groups of channels have neither data nor weights in common.
static bool selects_group(const Node *node, int axis, int vector_axis) {
    Exprs loads = parts_of(node->term, OP_LOAD);
    FOR_EACH (part, loads)
        if (!uses_axis(part, axis))
            return false;
    return broadcasts_data(node, vector_axis);
}

// A window keeps several sums going at once: along the next axis, where neighbours share their
// loads, or else along the vectors.
static void add_window_rows(Tile *tile, const Node *node, const Machine *machine) {
    const Tensor *result = result_of(node);
    int most = MAX(1, MIN(8, machine->registers / 2));
    for (int i = result->shape.rank - 1; i >= 0 && !tile->row_axes; i--) {
        Expr *extent = result->shape.at[result->layout.order[i]];
        if (result->layout.order[i] == tile->vector_axis || typical_value(extent) <= 1 ||
            selects_group(node, result->layout.order[i], tile->vector_axis))
            continue;
        tile->row_axes = 1U << result->layout.order[i];
        tile->rows =
            (int)ceil_quotient(planned_extent(extent), ceil_quotient(planned_extent(extent), most));
    }
    if (tile->row_axes || !is_constant(result->shape.at[tile->vector_axis]))
        return;
    // The vectors divide the axis evenly, so that none lies wholly past its end.
    int64_t count = ceil_quotient(result->shape.at[tile->vector_axis]->lo, tile->lanes);
    for (tile->vectors = most / 2 + 1; count % tile->vectors;)
        tile->vectors--;
    tile->granule[tile->vector_axis] = tile->lanes * tile->vectors;
}

Tile *plain_tile(const Node *node, const Machine *machine) {
    enum { SIMPLE_DEPTH = 12 };
    Tile *tile = new_tile(TILE_WINDOW, lanes_for(node, machine));
    tile->vector_axis = innermost_axis(result_of(node));
    int row_axis =
        node->term && tile->lanes > 1 ? contiguous_reduction_axis(node, tile->vector_axis) : -1;
    if (row_axis >= 0) {
        tile->form = TILE_ROW;
        tile->vector_axis = row_axis;
        return tile;
    }
    if (!node->term && tile->lanes > 1) {
        unroll_interleaving(tile, node->value);
        unroll_short_axes(tile, node);
    }
    if (tile->vector_axis < 0)
        tile->lanes = 1;
    if (!node->term)
        unroll_picks(tile, node->value);
    else if (tile->lanes > 1 && node->term->work_depth <= SIMPLE_DEPTH)
        add_window_rows(tile, node, machine);
    return tile;
}

const Tile *choose_register_tile(const Node *node, const Microkernel *microkernel,
                                 const Machine *machine) {
    return microkernel ? contraction_tile(node, microkernel, machine) : plain_tile(node, machine);
}
