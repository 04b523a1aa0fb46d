// Operators that read or change a shape, and leave the elements alone.
#include "compiler/onnx/lower/flow.h"
#include "compiler/onnx/ops/common.h"

static Tensor *build_identity(Call *call) {
    set_output_value(call, 0, input_value(call, 0));
    return NULL;
}

static int clamp_position(int64_t position, int rank) {
    return (int)MIN(MAX(position < 0 ? position + rank : position, 0), rank);
}

static Tensor *build_shape(Call *call) {
    Dims shape = input(call, 0)->shape;
    int start = clamp_position(int_attribute(call, "start", 0), shape.rank);
    int stop = clamp_position(int_attribute(call, "end", shape.rank), shape.rank);
    return vector_tensor(TYPE_I64, (Exprs){shape.at + start, MAX(stop - start, 0), 0});
}

static Tensor *build_size(Call *call) {
    return scalar_tensor(element_count(input(call, 0)->shape));
}

// A zero means "as in the input". A size that comes from shapes is zero only for an empty tensor;
// it is taken as it is, which keeps it simple, and a check covers the case where that would differ.
static Expr *resolve_zero(Expr *wanted, Dims from, int axis) {
    Expr *is_zero = equal(wanted, integer(0));
    if (axis >= from.rank)
        return wanted;
    if (is_constant(wanted) || wanted->flags & HAS_DATA)
        return choose(is_zero, from.at[axis], wanted);
    Exprs variables = parts_of(wanted, OP_VARIABLE);
    bool stays_zero = variables.count == 1 && variables.at[0] == wanted &&
                      is_value(replace(from.at[axis], wanted, integer(0)), 0);
    if (!stays_zero)
        require(either(invert(is_zero), equal(from.at[axis], integer(0))),
                "a size of 0 for axis %d would mean \"as in the input\", which is %s", axis,
                dims_text(from));
    return wanted;
}

static Tensor *build_reshape(Call *call) {
    Tensor *x = input(call, 0);
    Exprs wanted;
    if (!integer_list(call, "shape", 1, 5, &wanted))
        fail("the new shape is missing");
    Dims shape = {0};
    Expr *is_open[MAX_RANK] = {0};
    Expr *known = integer(1);
    FOR_EACH (extent, wanted) {
        dims_push(&shape, flag_attribute(call, "allowzero", false)
                              ? extent
                              : resolve_zero(extent, x->shape, extent_index));
        bool may_be_open =
            is_constant(extent) || extent->flags & HAS_DATA || extent->op == OP_SELECT;
        is_open[extent_index] = may_be_open ? equal(extent, integer(-1)) : boolean(false);
        known = mul(known, choose(is_open[extent_index], integer(1), shape.at[extent_index]));
    }
    Expr *rest = divide(element_count(x->shape), known);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = as_extent(choose(is_open[axis], rest, shape.at[axis]), NULL);
    return reshape(x, shape);
}

static Tensor *build_flatten(Call *call) {
    Tensor *x = input(call, 0);
    int rank = x->shape.rank;
    int64_t given = int_attribute(call, "axis", 1);
    int axis = given == rank ? rank : normalize_axis(given, rank);
    return reshape(x, DIMS(element_count(dims_slice(x->shape, 0, axis)),
                           element_count(dims_from(x->shape, axis))));
}

static Tensor *build_squeeze(Call *call) {
    Tensor *x = input(call, 0);
    Exprs axes;
    fork_on_length(call, 1, x->shape.rank);
    if (!integer_list(call, "axes", 1, 13, &axes)) {
        for (int axis = 0; axis < x->shape.rank; axis++)
            if (decide(equal(x->shape.at[axis], integer(1))))
                PUSH(axes, integer(axis));
    }
    return squeeze(x, axis_set(axes, x->shape.rank));
}

static Tensor *build_unsqueeze(Call *call) {
    Tensor *x = input(call, 0);
    Exprs axes;
    if (!integer_list(call, "axes", 1, 13, &axes))
        fail("the axes are missing");
    int rank = x->shape.rank + axes.count;
    AxisSet added = axis_set(axes, rank);
    Dims shape = {0};
    Expr *source = integer(0);
    for (int axis = 0; axis < rank; axis++) {
        Expr *kept =
            x->shape.rank ? pick(source, (Exprs){x->shape.at, x->shape.rank, 0}) : integer(1);
        dims_push(&shape, as_extent(choose(added.has[axis], integer(1), kept), NULL));
        source = add(source, cast(TYPE_I64, invert(added.has[axis])));
    }
    return reshape(x, shape);
}

static Tensor *build_transpose(Call *call) {
    Tensor *x = input(call, 0);
    int rank = x->shape.rank;
    Integers given = ints_attribute(call, "perm");
    if (given.count && given.count != rank)
        fail("'perm' has %d axes, but the input has %d", given.count, rank);
    int permutation[MAX_RANK];
    unsigned seen = 0;
    for (int axis = 0; axis < rank; axis++) {
        permutation[axis] = given.count ? normalize_axis(given.at[axis], rank) : rank - 1 - axis;
        seen |= 1U << permutation[axis];
    }
    if (seen != (1U << rank) - 1)
        fail("'perm' names an axis twice");
    return transpose(x, permutation);
}

static Tensor *build_expand(Call *call) {
    Tensor *x = input(call, 0);
    Dims shape = broadcast_shapes(extents_input(call, 1), x->shape);
    return map(shape, load(x, broadcast_index(x->shape, shape, index_over(shape))));
}

const Operator shape_operators[] = {
    {"Expand", build_expand},       {"Flatten", build_flatten},
    {"Identity", build_identity},   {"Reshape", build_reshape},
    {"Shape", build_shape},         {"Size", build_size},
    {"Squeeze", build_squeeze},     {"Transpose", build_transpose},
    {"Unsqueeze", build_unsqueeze}, {0},
};
