// Chooses each node's register tile from its shapes and the machine.
#include "compiler/passes/codes.h"
#include "compiler/passes/tile.h"
#include "compiler/passes/tuning.h"

int64_t planned_extent(Expr *extent) {
    enum { SMALL_BATCH = 8 }; // a batch that is left open is not always 1
    int64_t typical = MAX(typical_value(extent), 1);
    return typical > 1 ? typical : MAX(1, MIN(extent->hi, SMALL_BATCH));
}

int innermost_axis(const Tensor *tensor) {
    for (int i = tensor->shape.rank - 1; i >= 0; i--)
        if (!is_value(tensor->shape.at[tensor->order[i]], 1))
            return tensor->order[i];
    return -1;
}

void loop_order(const Node *node, int *order) {
    const Tensor *result = result_of(node);
    const Tile *tile = node->tile;
    int count = 0;
    for (int level = 0; level < 3; level++) {
        for (int i = 0; i < result->shape.rank; i++) {
            int axis = result->order[i];
            if (level == (axis == tile->vector_axis ? 2 : (int)(tile->row_axes >> axis & 1)))
                order[count++] = axis;
        }
    }
}

// Two multiply-adds and two loads issue each cycle, and a multiply-add takes four.
static double tile_cycles(const Machine *machine, int64_t rows, int vectors, int64_t depth) {
    double vector_bytes = 4.0 * machine->lanes;
    double panel_bytes = (double)depth * vectors * vector_bytes;
    double rate =
        panel_bytes > 0.6 * (double)machine->l2_bytes ? L3_BYTES_PER_CYCLE : L2_BYTES_PER_CYCLE;
    double products = (double)rows * vectors / 2;
    double loads = (double)(rows + vectors) / 2;
    double fetch =
        panel_bytes > 0.6 * (double)machine->l1_bytes ? vectors * vector_bytes / rate : 0;
    double step = MAX(MAX(products, 4), MAX(loads, fetch)) + 0.1 * (loads + fetch);
    return (double)depth * step + 4 * products + 16;
}

double panel_cycles(const Machine *machine, int tile_rows, int vectors, int64_t rows,
                    int64_t depth) {
    int64_t whole_tiles = rows / tile_rows;
    return (double)whole_tiles * tile_cycles(machine, tile_rows, vectors, depth) +
           (rows % tile_rows ? tile_cycles(machine, rows % tile_rows, vectors, depth) : 0);
}

enum { CYCLES_TO_KEEP = 2 }; // a widened vector in scratch

// Blocks take four instructions for each vector. Other weights take two, which a tall tile hides.
static double cycles_to_widen(const Node *node) {
    enum { TALL = 8 };
    if (node->term->type != TYPE_F32 || !widens_factor(node) || node->packs_at_run_time)
        return 0;
    return node->factor->op == OP_MUL ? 1.2 : node->tile->rows < TALL ? 0.5 : 0;
}

bool widens_panels_once(const Node *node, const Machine *machine, int64_t rows) {
    const Tile *tile = node->tile;
    double saved = cycles_to_widen(node) * (double)(ceil_quotient(rows, tile->rows) - 1);
    return tile->lanes > 1 && !machine->is_device && dims_are_static(node->extents) &&
           saved > CYCLES_TO_KEEP &&
           typical_count(node->extents) * tile->granule[tile->vector_axis] * sizeof(float) <=
               0.5 * (double)machine->l2_bytes;
}

double widening_cycles(const Node *node, const Machine *machine, int64_t rows) {
    const Tile *tile = node->tile;
    return typical_count(node->extents) * tile->vectors *
           (widens_panels_once(node, machine, rows)
                ? cycles_to_widen(node) + CYCLES_TO_KEEP
                : cycles_to_widen(node) * (double)ceil_quotient(rows, tile->rows));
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

int panels_for_one_row(const Node *node, int64_t panels) {
    enum { MOST_ROW_AXES = 2, MOST_PANELS = 4 }; // a batch and its tokens; images have more rows
    const Tile *tile = node->tile;
    Dims shape = result_of(node)->shape;
    if (tile->rows == 1 || tile->lanes == 1 || __builtin_popcount(tile->row_axes) > MOST_ROW_AXES)
        return 1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (tile->row_axes >> axis & 1 && shape.at[axis]->lo > 1)
            return 1;
    // Each vector of nibbles takes a register for its word, too.
    int vectors = tile->depth_group == NIBBLES_PER_WORD ? MOST_VECTORS - 2 : MOST_VECTORS;
    int most = (int)MAX(MIN(MIN(vectors / tile->vectors, MOST_PANELS), panels), 1);
    return most > 3 && panels % most && panels % (most - 1) == 0 ? most - 1 : most;
}

Tile *new_tile(TileForm form, int lanes) {
    Tile *tile = NEW(Tile);
    *tile = (Tile){
        .form = form, .lanes = lanes, .vector_axis = -1, .vectors = 1, .rows = 1, .depth_group = 1};
    for (int axis = 0; axis < MAX_RANK; axis++)
        tile->granule[axis] = 1;
    return tile;
}

bool has_vectors(Type type) {
    return type_carrier(type) == TYPE_F32 || fits_int32(type);
}

static int lanes_for(const Node *node, const Machine *machine) {
    return has_vectors((node->term ? node->term : node->value)->type) ? machine->lanes : 1;
}

Tile *contraction_tile(Node *node, const Machine *machine, int depth_group) {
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
    tile->depth_group = depth_group;
    tile->has_dots = depth_group > 1 && node->term->type == TYPE_I32;
    // The products of pairs pass through a register of their own.
    Machine spare = *machine;
    spare.registers -= tile->has_dots && depth_group == 2;
    const int *best = tuned_choice(
        node, machine, "tile",
        register_tiles(&spare, tile->lanes, rows, planned_extent(shape.at[tile->vector_axis]),
                       (int64_t)typical_count(node->extents) / (tile->has_dots ? depth_group : 1),
                       node->factor->op == OP_MUL && widens_factor(node) ? 0.3 : 0));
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
    const Expr *source = node->value->op == OP_LOAD || result->is_staged ? main_load(node) : NULL;
    if (axis < 0 || !source || result->shape.at[axis]->hi > SHORT ||
        typical_stride(source, axis, result->shape.at[axis]) <= 1)
        return;
    int64_t places = 1;
    for (int i = result->shape.rank - 1; i >= 0; i--) {
        const Expr *extent = result->shape.at[result->order[i]];
        if (!is_constant(extent) || extent->lo > SHORT || (places *= extent->lo) > MOST_PLACES)
            break;
        tile->granule[result->order[i]] = (int)extent->lo;
        tile->vector_axis = -1;
    }
}

int contiguous_reduction_axis(const Node *node, int result_axis) {
    enum { SHORTEST = 8 };
    const Expr *source = main_load(node);
    if (!source ||
        (result_axis >= 0 &&
         typical_stride(source, result_axis, result_of(node)->shape.at[result_axis]) == 1))
        return -1;
    for (int axis = node->extents.rank - 1; axis >= 0; axis--)
        if (planned_extent(node->extents.at[axis]) >= SHORTEST &&
            typical_stride(source, MAX_RANK + axis, node->extents.at[axis]) == 1)
            return MAX_RANK + axis;
    return -1;
}

// A window keeps several sums going at once: along the next axis, where neighbours share their
// loads, or else along the vectors.
static void add_window_rows(Tile *tile, const Node *node, const Machine *machine) {
    const Tensor *result = result_of(node);
    int most = MAX(1, MIN(8, machine->registers / 2));
    for (int i = result->shape.rank - 1; i >= 0 && !tile->row_axes; i--) {
        Expr *extent = result->shape.at[result->order[i]];
        if (result->order[i] == tile->vector_axis || typical_value(extent) <= 1)
            continue;
        tile->row_axes = 1U << result->order[i];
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
