// Ordering elements, and selecting them by value.
#include "compiler/onnx/ops/common.h"

static Tensor *flattened(Tensor *x) {
    return reshape(x, DIMS(element_count(x->shape)));
}

static Tensor *as_single_keys(Tensor *x) {
    return reshape(x, dims_join(x->shape, DIMS(integer(1))));
}

static Tensor *build_top_k(Call *call) {
    Tensor *x = input(call, 0);
    int last = x->shape.rank - 1;
    int axis = axis_attribute(call, "axis", -1, x->shape.rank);
    Expr *k = call->opset < 10 ? integer(required_int(call, "k"))
                               : cast(TYPE_I64, scalar_input(call, 1, NULL));
    require(at_most(k, x->shape.at[axis]), "k is larger than axis %d of %s", axis,
            dims_text(x->shape));
    Tensor *order =
        first_in_order(as_single_keys(move_axis(x, axis, last)), as_extent(k, x->shape.at[axis]),
                       flag_attribute(call, "largest", true));
    Tensor *indices = move_axis(order, last, axis);
    set_output(call, 1, indices);
    return map(indices->shape,
               load(x, dims_with(index_over(indices->shape), axis, element(indices))));
}

static Tensor *build_non_zero(Call *call) {
    Tensor *x = input(call, 0);
    Tensor *positions = true_positions(cast_tensor(TYPE_BOOL, x));
    Dims shape = DIMS(integer(x->shape.rank), positions->shape.at[0]);
    Dims i = index_over(shape);
    Dims index = unflatten_index(load(positions, DIMS(i.at[1])), x->shape);
    return map(shape, index.rank ? pick(i.at[0], (Exprs){index.at, index.rank, 0}) : integer(0));
}

// Without an axis, these operators work on the flattened input.
static Tensor *input_with_axis(const Call *call, int *axis) {
    Tensor *x = find_attribute(call, "axis") ? input(call, 0) : flattened(input(call, 0));
    *axis = axis_attribute(call, "axis", 0, x->shape.rank);
    return x;
}

static Tensor *build_compress(Call *call) {
    int axis;
    Tensor *x = input_with_axis(call, &axis);
    Tensor *condition = cast_tensor(TYPE_BOOL, input_of_rank(call, 1, 1, 1));
    Expr *length = minimum(condition->shape.at[0], x->shape.at[axis]);
    return take_along(x, axis, true_positions(slice_axis(condition, 0, integer(0), length)));
}

// Whether each row, taken in `order`, differs from the one before it.
static Tensor *starts_of_runs(Tensor *rows, Tensor *order) {
    Dims columns = dims_from(rows->shape, 1);
    Expr *i = index_over(order->shape).at[0];
    Expr *column = reduction_over(columns).at[0];
    Expr *previous = maximum(plus(i, -1), integer(0));
    Expr *a = load(rows, DIMS(load(order, DIMS(previous)), column));
    Expr *b = load(rows, DIMS(load(order, DIMS(i)), column));
    Expr *is_same = either(equal(a, b), both(differ(a, a), differ(b, b)));
    Tensor *differs = reduce(OP_MAX, order->shape, columns, cast(TYPE_U8, invert(is_same)));
    return map(order->shape, either(equal(i, integer(0)), cast(TYPE_BOOL, element(differs))));
}

static Tensor *lengths_of_runs(Tensor *starts, Expr *total) {
    Expr *next = plus(index_over(starts->shape).at[0], 1);
    Expr *stop = choose_guarded(less(next, starts->shape.at[0]), load(starts, DIMS(next)), total);
    return map(starts->shape, sub(stop, element(starts)));
}

static Tensor *inverse_permutation(Tensor *order) {
    Tensor *positions = map(order->shape, index_over(order->shape).at[0]);
    return scatter_updates(REPLACE, positions, DIMS(element(order)), positions, 0);
}

static Tensor *build_unique(Call *call) {
    int axis;
    Tensor *x = input_with_axis(call, &axis);
    Expr *total = x->shape.at[axis];
    Tensor *rows =
        reshape(move_axis(x, axis, 0), DIMS(total, element_count(dims_remove(x->shape, axis))));
    Tensor *order = first_in_order(rows, total, false);
    Tensor *is_start = starts_of_runs(rows, order);
    Tensor *starts = true_positions(is_start);
    Tensor *firsts = take_along(order, 0, starts);
    Tensor *counts = lengths_of_runs(starts, total);
    Tensor *runs_so_far = scan(OP_ADD, cast_tensor(TYPE_I64, is_start), integer(0), false, false);
    Tensor *runs = take_along(map(order->shape, plus(element(runs_so_far), -1)), 0,
                              inverse_permutation(order));
    if (!flag_attribute(call, "sorted", true)) {
        Tensor *by_arrival = first_in_order(as_single_keys(firsts), firsts->shape.at[0], false);
        firsts = take_along(firsts, 0, by_arrival);
        counts = take_along(counts, 0, by_arrival);
        runs = take_along(inverse_permutation(by_arrival), 0, runs);
    }
    set_output(call, 1, firsts);
    set_output(call, 2, runs);
    set_output(call, 3, counts);
    return take_along(x, axis, firsts);
}

static Tensor *build_cumulative(Call *call) {
    Tensor *x = input(call, 0);
    Expr *rank = integer(x->shape.rank);
    Expr *axis = on_host(wrap_index(scalar_input(call, 1, NULL), rank));
    require(within(axis, rank), "the axis is out of range for rank %d", x->shape.rank);
    return scan((Op)call->row->variant, x, axis, flag_attribute(call, "exclusive", false),
                flag_attribute(call, "reverse", false));
}

const Operator sort_operators[] = {
    {"Compress", build_compress},
    {"CumProd", build_cumulative, OP_MUL},
    {"CumSum", build_cumulative, OP_ADD},
    {"NonZero", build_non_zero},
    {"TopK", build_top_k},
    {"Unique", build_unique},
    {0},
};
