// A map's tile is one vector, unless that would load it lane by lane or repeat work. It is then a
// square that gets transposed, or some neighbouring places that are unrolled.
#include "targets/cpu/lines.h"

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

// A copy that interleaves more sources than vectors can would have to be gathered lane by lane.
// Unrolled by their number, it is one plain load and store for each element.
static void unroll_interleaving(Tile *tile, Expr *value, bool has_lines) {
    enum { MOST_SOURCES = 8 };
    Exprs remainders = value->op == OP_LOAD ? parts_of(value, OP_MOD) : (Exprs){0};
    FOR_EACH (remainder, remainders) {
        Expr *count = remainder->args[1];
        if (tile->vector_axis >= 0 && remainder->axes == 1U << tile->vector_axis &&
            is_constant(count) && count->lo > 1 && count->lo <= MOST_SOURCES &&
            !(has_lines && interleaves(tile, count, value->type))) {
            tile->granule[tile->vector_axis] = (int)count->lo;
            tile->vector_axis = -1;
        }
    }
}

// So is a copy whose innermost axes are too short for a vector, if they cannot join a longer one.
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

// Whether a short innermost axis, such as an image's colours, and the next one make one long line.
static bool joins_next_axis(const Tile *tile, const Node *node) {
    enum { SHORTEST = 5 };
    const Tensor *result = result_of(node);
    int level = result->shape.rank - 1;
    if (level < 1 || result->layout.order[level] != tile->vector_axis || result->whole)
        return false;
    // Only float32 has a masked load, so padded codes would be read lane by lane.
    Exprs loads = parts_of(node->value, OP_LOAD);
    FOR_EACH (part, loads)
        if (part->type != TYPE_F32 && uses_axis(load_guard(part), result->layout.order[level - 1]))
            return false;
    return interleaves(tile, result->shape.at[tile->vector_axis], result->type) &&
           typical_value(result->shape.at[result->layout.order[level - 1]]) >= SHORTEST;
}

// The axis along which an operand lies, if that is across the vectors and both are long enough.
static int crossing_axis(const Tile *tile, const Node *node) {
    enum { SHORTEST = 5, DEEPEST = 32 };
    Dims shape = result_of(node)->shape;
    if (planned_extent(shape.at[tile->vector_axis]) < SHORTEST || node->value->work_depth > DEEPEST)
        return -1;
    Exprs loads = parts_of(node->value, OP_LOAD);
    FOR_EACH (part, loads) {
        Expr *offset = tensor_offset(part->tensor, load_index(part));
        const Expr *step = step_along(offset, tile->vector_axis);
        if (part->tensor->is_constant || (step && step->lo > -SHORTEST && step->hi < SHORTEST))
            continue;
        for (int axis = 0; axis < shape.rank; axis++)
            if (axis != tile->vector_axis && planned_extent(shape.at[axis]) >= SHORTEST &&
                is_read_across(part, offset, axis, tile->vector_axis))
                return axis;
    }
    return -1;
}

// An image's few colours are sampled together, so that they share their coordinates and weights.
static void unroll_colours(Tile *tile, const Node *node) {
    enum { MOST_COLOURS = 4, FEWEST_PIXELS = 2, MOST_PIXELS = 4 };
    Dims shape = result_of(node)->shape;
    Exprs loads = parts_of(node->value, OP_LOAD);
    unsigned searched = 0;
    int pixels = 0;
    FOR_EACH (part, loads) {
        unsigned own = 0;
        for (int i = 0; i < part->count - 1; i++)
            own |= part->args[i]->flags & HAS_LOAD ? part->args[i]->axes : 0;
        pixels += (int)(own >> tile->vector_axis & 1);
        searched |= own;
    }
    if (pixels < FEWEST_PIXELS || pixels > MOST_PIXELS)
        return;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!(searched >> axis & 1) && is_constant(shape.at[axis]) && shape.at[axis]->lo > 1 &&
            shape.at[axis]->lo <= MOST_COLOURS) {
            tile->granule[axis] = (int)shape.at[axis]->lo;
            return;
        }
    }
}

void shape_map_tile(Tile *tile, const Node *node) {
    if (tile->lanes > 1 && tile->vector_axis >= 0) {
        bool has_lines = !parts_of(node->value, OP_PICK).count;
        int row_axis = has_lines ? crossing_axis(tile, node) : -1;
        if (row_axis >= 0) {
            tile->row_axes = 1U << row_axis;
            tile->rows = tile->lanes;
            return;
        }
        if (has_lines)
            unroll_colours(tile, node);
        unroll_interleaving(tile, node->value, has_lines);
        if (!has_lines || !joins_next_axis(tile, node))
            unroll_short_axes(tile, node);
    }
    unroll_picks(tile, node->value);
}
