// Joining tensors: as a formula where that keeps them transparent, and otherwise in place.
#include "compiler/ir/build.h"
#include "compiler/ir/polynomial.h"
#include "compiler/support/text.h"

static Tensor *concat_as_map(Tensors parts, int axis, Dims shape) {
    Dims index = index_over(shape);
    Expr *value = NULL;
    Expr *stop = shape.at[axis];
    for (int i = parts.count - 1; i >= 0; i--) {
        Expr *start = sub(stop, parts.at[i]->shape.at[axis]);
        Expr *at = sub(index.at[axis], start);
        Expr *element = load_if(within(at, parts.at[i]->shape.at[axis]), parts.at[i],
                                dims_with(index, axis, at));
        value = value ? choose(less(index.at[axis], stop), element, value) : element;
        stop = start;
    }
    return map(shape, value);
}

// Adding by halves keeps the time near linear, since each sum is sorted anew.
static Expr *total_length(const Tensors *parts, int from, int to, int axis) {
    if (to - from == 1)
        return parts->at[from]->shape.at[axis];
    int middle = (from + to) / 2;
    Expr *first = total_length(parts, from, middle, axis);
    return add(first, total_length(parts, middle, to, axis));
}

static Dims concat_shape(Tensors parts, int axis) {
    Dims shape = parts.at[0]->shape;
    for (int i = 1; i < parts.count; i++) {
        Dims other = parts.at[i]->shape;
        if (other.rank != shape.rank || parts.at[i]->type != parts.at[0]->type)
            fail("cannot join %s%s with %s%s", type_name(parts.at[0]->type), dims_text(shape),
                 type_name(parts.at[i]->type), dims_text(other));
        for (int a = 0; a < shape.rank; a++)
            if (a != axis)
                shape.at[a] =
                    same_extent(shape.at[a], other.at[a], "the joined tensors' other axes");
    }
    return dims_with(shape, axis, total_length(&parts, 0, parts.count, axis));
}

// Every piece's kernel would otherwise take all the open lengths before it, and add them up.
static Expr *offset_after(Expr *offset, Expr *length) {
    enum { MOST_TERMS = 8 };
    Expr *next = add(offset, length);
    return terms_of(next).count > MOST_TERMS ? named_size(next, NULL) : next;
}

// A name comes later for the whole, since tensors whose size is a symbol are not fused.
static Expr *named_if_long(Expr *length) {
    enum { MOST_TERMS = 32 };
    return terms_of(length).count > MOST_TERMS ? named_size(length, length) : length;
}

// Whether a tensor is a function of its index and of sizes, as a range or a causal mask is.
static bool is_formula(const Tensor *tensor, int *budget) {
    if (tensor->is_constant && static_count(tensor) == 1)
        return true;
    if (--*budget < 0 || !tensor->producer || tensor->producer->kind != NODE_MAP)
        return false;
    Tensors operands = node_operands(tensor->producer);
    FOR_EACH (operand, operands)
        if (!is_formula(operand, budget))
            return false;
    return true;
}

static bool are_formulas(Tensors parts) {
    enum { MOST_PARTS = 8, MOST_MAPS = 32 };
    FOR_EACH (part, parts)
        if (!is_formula(part, &(int){MOST_MAPS}))
            return false;
    return parts.count <= MOST_PARTS;
}

Tensor *concat(Tensors parts, int axis) {
    enum { SMALL = 64, MOST_CONSTANTS = 256 };
    Dims shape = concat_shape(parts, axis);
    if (parts.count == 1)
        return parts.at[0];
    bool all_constant = true;
    FOR_EACH (part, parts)
        all_constant = all_constant && part->is_constant;
    // Shapes and weights must stay transparent. Anything else is written in place by its producers.
    if (all_constant ? parts.count <= MOST_CONSTANTS
                     : parts.count <= MOST_OPERANDS && element_count(shape)->hi <= SMALL)
        return concat_as_map(parts, axis, shape);
    if (!dims_are_static(shape) && are_formulas(parts))
        return concat_as_map(parts, axis, shape);
    shape.at[axis] = named_if_long(shape.at[axis]);
    Node *node = new_node(NODE_CONCAT);
    Tensor *whole = add_result(node, parts.at[0]->type, shape);
    Dims origin = dims_filled(shape.rank, integer(0));
    FOR_EACH (part, parts) {
        Dims piece_shape = dims_with(shape, axis, part->shape.at[axis]);
        add_piece(node, whole, origin, map(piece_shape, load(part, index_over(piece_shape))));
        origin.at[axis] = offset_after(origin.at[axis], part->shape.at[axis]);
    }
    PUSH(node->region->nodes, node);
    settle_constancy(node);
    return whole;
}
