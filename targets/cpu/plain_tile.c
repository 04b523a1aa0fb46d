// Chooses the tile of a map or a reduce: which axis its vectors run along, if they are of use at
// all, and how many sums it keeps going.
#include "targets/cpu/lines.h"

// ---- Whether vectors pay

// Of a formula's parts that vary along an axis.
typedef struct {
    int axis;
    Table seen;
    int assembled; // vectors that have to be put together lane by lane
    double cycles; // of the work that is done on whole vectors
} VectorWork;

static bool is_wide_data(const Expr *e, int axis) {
    return type_bits(e->type) == 64 && e->flags & HAS_LOAD && uses_axis(e, axis);
}

static void add_vector_work(VectorWork *work, const Expr *e) {
    if (!uses_axis(e, work->axis) || !table_add(&work->seen, e))
        return;
    for (int i = 0; i < e->count; i++) {
        if (is_wide_data(e->args[i], work->axis)) {
            work->assembled++;
            return;
        }
    }
    work->cycles += op_info(e->op)->cycles;
    for (int i = 0; e->op != OP_LOAD && i < e->count; i++)
        add_vector_work(work, e->args[i]);
}

// A gather, or a test of 64-bit numbers, is scalar work anyway. Putting its lanes together only
// pays if enough follows. A sum of floats always gains, since each addition waits for the one
// before.
static bool gains_from_vectors(const Node *node, int axis) {
    if (node->term && is_float(node->term->type))
        return true;
    VectorWork work = {axis};
    add_vector_work(&work, node->term ? node->term : node->value);
    return work.cycles >= work.assembled;
}

// ---- Windows

// As when the channels of an image are sampled at a place that data choose.
static bool lanes_share_a_search(const Node *node, int axis) {
    Exprs loads = parts_of(node->term, OP_LOAD);
    FOR_EACH (part, loads)
        for (int i = 0; i < part->count - 1 && uses_axis(part, axis); i++)
            if (part->args[i]->flags & HAS_LOAD && part->args[i]->axes >> MAX_RANK &&
                !uses_axis(part->args[i], axis))
                return true;
    return false;
}

// Whether the windows overlap by much.
static bool shares_loads(const Node *node) {
    const Expr *source = main_load(node);
    return !source || typical_count(result_of(node)->shape) * typical_count(node->extents) >
                          1.5 * typical_count(source->tensor->shape);
}

// A number of vectors that divides the axis evenly, so that none lies wholly past its end.
static int even_vectors(const Tile *tile, const Node *node, int most) {
    const Expr *extent = result_of(node)->shape.at[tile->vector_axis];
    int vectors = is_constant(extent) ? most : 1;
    while (ceil_quotient(extent->lo, tile->lanes) % vectors)
        vectors--;
    return vectors;
}

static void set_vectors(Tile *tile, int vectors) {
    tile->vectors = vectors;
    tile->granule[tile->vector_axis] = vectors > 1 ? tile->lanes * vectors : 1;
}

// Groups of channels have neither data nor weights in common.
static bool selects_group(const Node *node, int axis, int vector_axis) {
    Exprs loads = parts_of(node->term, OP_LOAD);
    FOR_EACH (part, loads)
        if (!uses_axis(part, axis))
            return false;
    return broadcasts_data(node, vector_axis);
}

static void add_window_rows(Tile *tile, const Node *node, int most, int64_t (*extent_of)(Expr *)) {
    const Tensor *result = result_of(node);
    for (int i = result->shape.rank - 1; i >= 0 && !tile->row_axes; i--) {
        Expr *extent = result->shape.at[result->layout.order[i]];
        if (result->layout.order[i] == tile->vector_axis || extent_of(extent) <= 1 ||
            selects_group(node, result->layout.order[i], tile->vector_axis))
            continue;
        tile->row_axes = 1U << result->layout.order[i];
        tile->rows =
            (int)ceil_quotient(planned_extent(extent), ceil_quotient(planned_extent(extent), most));
    }
}

// A window keeps several sums going at once: along the next axis, where neighbours share their
// loads, or else along the vectors, which share their indices.
static void shape_window_tile(Tile *tile, const Node *node, const Machine *machine) {
    enum { SIMPLE_DEPTH = 12, LONG = 64 };
    int most = MAX(1, MIN(MOST_VECTORS, machine->registers / 2));
    if (lanes_share_a_search(node, tile->vector_axis)) {
        set_vectors(tile, even_vectors(tile, node, most));
    } else if (node->term->work_depth <= SIMPLE_DEPTH) {
        int vectors = even_vectors(tile, node, most / 2 + 1);
        if (vectors < most / 2 || shares_loads(node))
            add_window_rows(tile, node, most, typical_value);
        if (vectors == 1) // an open batch is the last resort
            add_window_rows(tile, node, most, planned_extent);
        // A few long sums, such as a batch's, would not keep the adders busy.
        if (!tile->row_axes || (tile->rows < most / 2 && typical_count(node->extents) >= LONG))
            set_vectors(tile, vectors);
    }
}

Tile *plain_tile(const Node *node, const Machine *machine) {
    Tile *tile = new_tile(TILE_WINDOW, lanes_for(node, machine));
    tile->vector_axis = innermost_axis(result_of(node));
    int row_axis =
        node->term && tile->lanes > 1 ? contiguous_reduction_axis(node, tile->vector_axis) : -1;
    int along = row_axis >= 0 ? row_axis : tile->vector_axis;
    if (along >= 0 && !gains_from_vectors(node, along))
        tile->lanes = 1;
    if (row_axis >= 0 && tile->lanes > 1) {
        tile->form = TILE_ROW;
        tile->vector_axis = row_axis;
        return tile;
    }
    if (!node->term)
        shape_map_tile(tile, node);
    if (tile->vector_axis < 0)
        tile->lanes = 1;
    if (node->term && tile->lanes > 1)
        shape_window_tile(tile, node, machine);
    // A sum of integers takes a general register, of which the addresses need half.
    if (node->term && machine->is_single_issue && node->term->type == TYPE_I32 &&
        tile->vector_axis >= 0 && shares_loads(node))
        add_window_rows(tile, node, machine->registers / 3 + 1, typical_value);
    return tile;
}
