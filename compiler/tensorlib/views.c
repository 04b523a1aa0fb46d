// Views, broadcasting and sets of axes.
#include "compiler/tensorlib/views.h"

#include <inttypes.h>

Expr *element(Tensor *tensor) {
    return load(tensor, index_over(tensor->shape));
}

Tensor *scalar_tensor(Expr *value) {
    return map(NO_DIMS, value);
}

Tensor *vector_tensor(Type type, Exprs values) {
    Dims shape = DIMS(integer(values.count));
    Exprs options = {0};
    FOR_EACH (value, values)
        PUSH(options, cast(type, value));
    return map(shape, values.count ? pick(index_over(shape).at[0], options) : number(type, 0));
}

Tensor *cast_tensor(Type type, Tensor *tensor) {
    return tensor->type == type ? tensor : map(tensor->shape, cast(type, element(tensor)));
}

Tensor *widened(Tensor *tensor) {
    return cast_tensor(type_carrier(tensor->type), tensor);
}

Tensor *precomputed(Tensor *tensor) {
    enum { LARGEST = 1 << 24 };
    if (tensor->is_constant && static_count(tensor) <= LARGEST) {
        tensor->storage = STORAGE_WEIGHTS;
        tensor->layout.is_fixed = true;
    }
    return tensor;
}

static bool same_count(Dims a, Dims b) {
    return element_count(a) == element_count(b);
}

// Keeps apart the groups of axes that have equal sizes, so that only what really merges or splits
// pays for a division.
static Dims reshape_index(Dims from, Dims to, Dims index) {
    for (int size = 1; size < from.rank + to.rank; size++) {
        for (int a = MAX(0, size - to.rank); a <= MIN(size, from.rank); a++) {
            int b = size - a;
            Dims heads[] = {dims_slice(from, 0, a), dims_slice(to, 0, b)};
            Dims tails[] = {dims_from(from, a), dims_from(to, b)};
            if (same_count(heads[0], heads[1]) || same_count(tails[0], tails[1]))
                return dims_join(reshape_index(heads[0], heads[1], dims_slice(index, 0, b)),
                                 reshape_index(tails[0], tails[1], dims_from(index, b)));
        }
    }
    return unflatten_index(flatten_index(index, to), from);
}

Tensor *contraction_operand(Tensor *tensor) {
    Type type = type_carrier(tensor->type);
    return cast_tensor(type_bits(type) < 32 ? TYPE_I32 : type, tensor);
}

Tensor *reshape(Tensor *tensor, Dims shape) {
    if (dims_equal(tensor->shape, shape))
        return tensor;
    require(equal(element_count(tensor->shape), element_count(shape)), "cannot reshape %s to %s",
            dims_text(tensor->shape), dims_text(shape));
    if (tensor_is_empty(tensor))
        return map(shape, number(tensor->type, 0));
    return map(shape, load(tensor, reshape_index(tensor->shape, shape, index_over(shape))));
}

Tensor *transpose(Tensor *tensor, const int *permutation) {
    Dims shape = tensor->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = tensor->shape.at[permutation[axis]];
    Dims source = shape;
    for (int axis = 0; axis < shape.rank; axis++)
        source.at[permutation[axis]] = axis_variable(axis, shape.at[axis]);
    return map(shape, load(tensor, source));
}

Tensor *slice_axis(Tensor *tensor, int axis, Expr *start, Expr *extent) {
    Dims shape = dims_with(tensor->shape, axis, extent);
    Dims i = index_over(shape);
    return map(shape, load(tensor, dims_with(i, axis, add(start, i.at[axis]))));
}

Tensor *reverse_axis(Tensor *tensor, int axis) {
    Dims i = index_over(tensor->shape);
    i.at[axis] = sub(plus(tensor->shape.at[axis], -1), i.at[axis]);
    return map(tensor->shape, load(tensor, i));
}

Tensor *take_index(Tensor *tensor, int axis, Expr *position) {
    Dims shape = dims_remove(tensor->shape, axis);
    return map(shape, load(tensor, dims_insert(index_over(shape), axis, position)));
}

// Whether `a` is the broadcast of the two, because it can be 1 only when `b` is.
static bool dominates(Expr *a, Expr *b) {
    if (a->lo > 1 || a->hi < 1)
        return true;
    bool already_includes = a->op == OP_SELECT && a->args[0] == equal(a->args[2], integer(1)) &&
                            (a->args[1] == b || a->args[2] == b);
    return already_includes || (a->op == OP_VARIABLE && is_value(replace(b, a, integer(1)), 1));
}

static Expr *broadcast_extents(Expr *a, Expr *b, Dims a_shape, Dims b_shape) {
    Expr *one = integer(1);
    if (a == b || a == one || b == one)
        return a == one ? b : a;
    require(either(equal(a, b), either(equal(a, one), equal(b, one))),
            "the shapes %s and %s do not broadcast", dims_text(a_shape), dims_text(b_shape));
    if (is_constant(b) || (!dominates(a, b) && dominates(b, a)))
        return b;
    return dominates(a, b) ? a : choose(equal(a, one), b, a);
}

static Dims padded_to_rank(Dims shape, int rank) {
    return dims_join(dims_filled(rank - shape.rank, integer(1)), shape);
}

Dims broadcast_shapes(Dims a, Dims b) {
    Dims shape = padded_to_rank(a, MAX(a.rank, b.rank));
    Dims other = padded_to_rank(b, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = broadcast_extents(shape.at[axis], other.at[axis], a, b);
    return shape;
}

Dims broadcast_index(Dims operand, Dims shape, Dims index) {
    int skipped = shape.rank - operand.rank;
    index = dims_from(index, skipped);
    for (int axis = 0; axis < operand.rank; axis++)
        if (operand.at[axis] != shape.at[skipped + axis])
            index.at[axis] =
                mul(index.at[axis], cast(TYPE_I64, differ(operand.at[axis], integer(1))));
    return index;
}

Expr *broadcast_element(Tensor *tensor, Dims shape) {
    Dims own = tensor->shape;
    Expr *fits = boolean(own.rank <= shape.rank);
    for (int axis = 0; own.rank <= shape.rank && axis < own.rank; axis++)
        fits = both(fits, either(equal(own.at[axis], shape.at[shape.rank - own.rank + axis]),
                                 equal(own.at[axis], integer(1))));
    if (!is_true(fits))
        require(fits, "the shape %s does not broadcast to %s", dims_text(own), dims_text(shape));
    return load(tensor, broadcast_index(own, shape, index_over(shape)));
}

Expr *element_along(Tensor *vector, Dims shape, int axis) {
    Expr *extent = dims_slice(shape, axis, axis + 1).at[0];
    return load(reshape(vector, DIMS(extent)), DIMS(axis_variable(axis, extent)));
}

Expr *wrap_index(Expr *index, Expr *extent) {
    index = cast(TYPE_I64, index);
    return choose(less(index, integer(0)), add(index, extent), index);
}

static Expr *is_valid_index(Expr *index, Expr *extent) {
    index = cast(TYPE_I64, index);
    return both(at_most(negate(extent), index), less(index, extent));
}

// As `within`, in one comparison.
static Expr *is_below(Expr *index, Expr *extent) {
    return less(cast(TYPE_U64, index), cast(TYPE_U64, extent));
}

Tensor *checked_indices(Tensor *indices, Expr *extent) {
    if (!is_integer(indices->type))
        fail("indices must be integers, not %s", type_name(indices->type));
    Dims shape = indices->shape;
    Expr *each = cast(TYPE_I64, load(indices, reduction_over(shape)));
    const char *message =
        format("an index is out of range for an axis of size %s", expr_text(extent));
    Expr *index = wrap_index(element(indices), extent);
    if (require_range_on_host(shape, each, negate(extent), extent, message))
        return map(shape, index);
    // Until the check is read, the first place stands in for one that does not exist.
    require_all_eventually(
        shape, is_below(add(each, extent), times(extent, 2)),
        either(less(integer(0), extent), at_most(element_count(shape), integer(0))), message);
    return map(shape, choose(is_below(index, extent), index, integer(0)));
}

Tensor *take_along(Tensor *x, int axis, Tensor *positions) {
    Dims shape = dims_with(x->shape, axis, positions->shape.at[0]);
    Dims i = index_over(shape);
    return map(shape, load(x, dims_with(i, axis, load(positions, DIMS(i.at[axis])))));
}

AxisSet axis_range(int from, int to, int rank) {
    AxisSet set = {.count = to - from};
    for (int axis = 0; axis < rank; axis++)
        set.has[axis] = boolean(axis >= from && axis < to);
    return set;
}

int normalize_axis(int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        fail("axis %" PRId64 " is out of range for rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

AxisSet axis_set(Exprs axes, int rank) {
    if (rank > MAX_RANK)
        unsupported("a tensor would have more than %d axes", MAX_RANK);
    AxisSet set = axis_range(0, 0, rank);
    FOR_EACH (given, axes) {
        require(is_valid_index(given, integer(rank)), "axis %s is out of range for rank %d",
                expr_text(given), rank);
        Expr *repeats = boolean(false);
        for (int axis = 0; axis < rank; axis++) {
            Expr *is_this = equal(wrap_index(given, integer(rank)), integer(axis));
            repeats = either(repeats, both(set.has[axis], is_this));
            set.has[axis] = either(set.has[axis], is_this);
        }
        if (is_true(repeats))
            continue;
        require(invert(repeats), "an axis is given twice");
        if (++set.count > rank)
            fail("%d axes are given for a tensor of rank %d", axes.count, rank);
    }
    return set;
}

Exprs every_axis(int rank) {
    Exprs axes = {0};
    for (int axis = 0; axis < rank; axis++)
        PUSH(axes, integer(axis));
    return axes;
}

Dims spread_over_axes(Exprs axes, Expr *const *values, Dims others) {
    axis_set(axes, others.rank);
    FOR_EACH (given, axes)
        for (int axis = 0; axis < others.rank; axis++) {
            Expr *is_this = equal(wrap_index(given, integer(others.rank)), integer(axis));
            others.at[axis] = choose(is_this, values[given_index], others.at[axis]);
        }
    return others;
}

Tensor *squeeze(Tensor *tensor, AxisSet axes) {
    Dims from = tensor->shape;
    Dims shape = dims_filled(from.rank - axes.count, integer(0));
    Expr *kept = integer(0);
    for (int axis = 0; axis < from.rank; axis++) {
        require(either(invert(axes.has[axis]), equal(from.at[axis], integer(1))),
                "cannot remove axis %d of %s, whose size is not 1", axis, dims_text(from));
        for (int place = 0; place < shape.rank; place++)
            shape.at[place] = choose(both(invert(axes.has[axis]), equal(kept, integer(place))),
                                     from.at[axis], shape.at[place]);
        kept = add(kept, cast(TYPE_I64, invert(axes.has[axis])));
    }
    for (int place = 0; place < shape.rank; place++)
        shape.at[place] = as_extent(shape.at[place], NULL);
    return reshape(tensor, shape);
}
