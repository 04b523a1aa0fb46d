// Reductions along axes.
#include "compiler/onnx/ops/common.h"

static Expr *reduced_extent(Dims shape, AxisSet axes, int axis, bool is_kept) {
    Expr *applies = is_kept ? invert(axes.has[axis]) : axes.has[axis];
    return as_extent(choose(applies, shape.at[axis], integer(1)),
                     maximum(shape.at[axis], integer(1)));
}

// An axis that is chosen at run time is both kept and reduced, and one of its two extents is 1.
Tensor *reduce_axes(Op combine, Dims shape, AxisSet axes, Expr *term) {
    Dims kept = {0};
    Dims extents = {0};
    Dims index = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        dims_push(&kept, reduced_extent(shape, axes, axis, true));
        dims_push(&index, axis_variable(axis, kept.at[axis]));
        Expr *extent = reduced_extent(shape, axes, axis, false);
        if (is_value(extent, 1))
            continue;
        index.at[axis] = add(index.at[axis], axis_variable(MAX_RANK + extents.rank, extent));
        dims_push(&extents, extent);
    }
    return reduce(combine, kept, extents, substitute_index(term, index));
}

Tensor *mean_over(Dims shape, AxisSet axes, Expr *term) {
    Type type = term->type;
    Type wide = is_float(type) ? type_carrier(type) : TYPE_F64;
    Tensor *sums = reduce_axes(OP_ADD, shape, axes, cast(wide, term));
    Expr *count = integer(1);
    for (int axis = 0; axis < shape.rank; axis++)
        count = mul(count, reduced_extent(shape, axes, axis, false));
    return map(sums->shape, cast(type, divide(element(sums), cast(wide, count))));
}

Dims axes_as_sizes(AxisSet axes, int rank) {
    Dims sizes = {0};
    while (sizes.rank < rank)
        dims_push(&sizes, axes.has[sizes.rank]);
    return sizes;
}

AxisSet sizes_as_axes(Dims sizes) {
    AxisSet axes = {0};
    for (int axis = 0; axis < sizes.rank; axis++) {
        axes.has[axis] = sizes.at[axis];
        axes.count += is_true(sizes.at[axis]);
    }
    return axes;
}

static Tensor *gradient_of_root(const Derivative *it, Tensor *root, Tensor *gradient) {
    Expr *sum = element(it->input);
    Expr *value = divide(mul(element(gradient), element(root)), mul(sum, it->formula));
    return map(root->shape, choose(equal(sum, like(sum, 0)), like(sum, 0), value));
}

Tensor *pth_root(Tensor *sums, Expr *p) {
    Expr *root = is_value(p, 2) ? unary(OP_SQRT, element(sums))
                                : binary(OP_POW, element(sums), divide(like(p, 1), p));
    return with_derivative(map(sums->shape, root), (Derivative){gradient_of_root, sums, p});
}

typedef enum {
    SUM,
    MEAN,
    PRODUCT,
    LEAST,
    MOST,
    L1,
    L2,
    SUM_OF_SQUARES,
    LOG_SUM,
    LOG_SUM_EXP
} Reduction;

static Expr *as_real(Expr *x) {
    return cast(is_float(x->type) ? type_carrier(x->type) : TYPE_F64, x);
}

static Tensor *function_of_sum(Op function, Dims shape, AxisSet axes, Expr *term) {
    Tensor *sums = reduce_axes(OP_ADD, shape, axes, term);
    return map(sums->shape, unary(function, element(sums)));
}

static Tensor *log_sum_exp(Dims shape, AxisSet axes, Expr *x) {
    // Shifting by the largest element avoids overflow, unless that is infinite itself.
    Tensor *largest = reduce_axes(OP_MAX, shape, axes, x);
    Expr *is_finite = less(unary(OP_ABS, element(largest)), highest(x->type));
    Tensor *shift = with_derivative(
        map(largest->shape, choose(is_finite, element(largest), like(x, 0))), NO_GRADIENT);
    Tensor *logs = function_of_sum(OP_LOG, shape, axes,
                                   unary(OP_EXP, sub(x, broadcast_element(shift, shape))));
    return map(logs->shape, add(element(logs), element(shift)));
}

static Tensor *apply_reduction(Reduction kind, Dims shape, AxisSet axes, Expr *x) {
    switch (kind) {
    case SUM: return reduce_axes(OP_ADD, shape, axes, x);
    case MEAN: return mean_over(shape, axes, x);
    case PRODUCT: return reduce_axes(OP_MUL, shape, axes, x);
    case LEAST: return reduce_axes(OP_MIN, shape, axes, x);
    case MOST: return reduce_axes(OP_MAX, shape, axes, x);
    case L1: return reduce_axes(OP_ADD, shape, axes, unary(OP_ABS, x));
    case SUM_OF_SQUARES: return reduce_axes(OP_ADD, shape, axes, mul(x, x));
    case L2:
        return pth_root(reduce_axes(OP_ADD, shape, axes, mul(as_real(x), as_real(x))),
                        like(as_real(x), 2));
    case LOG_SUM: return function_of_sum(OP_LOG, shape, axes, as_real(x));
    default: return log_sum_exp(shape, axes, as_real(x));
    }
}

static Tensor *build_reduce(Call *call) {
    Tensor *x = input(call, 0);
    Reduction kind = (Reduction)call->row->variant;
    Exprs given;
    fork_on_length(call, 1, x->shape.rank);
    integer_list(call, "axes", 1, kind == SUM ? 13 : 18, &given);
    int rank = x->shape.rank;
    bool takes_all = !given.count && !flag_attribute(call, "noop_with_empty_axes", false);
    AxisSet axes = takes_all ? axis_range(0, rank, rank) : axis_set(given, rank);
    Tensor *result = cast_tensor(x->type, apply_reduction(kind, x->shape, axes, element(x)));
    return flag_attribute(call, "keepdims", true) ? result : squeeze(result, axes);
}

Tensor *position_of_extreme(Op extreme, Tensor *x, int axis, bool last) {
    AxisSet axes = axis_range(axis, axis + 1, x->shape.rank);
    require(less(integer(0), x->shape.at[axis]), "the axis is empty");
    Expr *best = broadcast_element(reduce_axes(extreme, x->shape, axes, element(x)), x->shape);
    Expr *is_best = either(equal(element(x), best), differ(element(x), element(x)));
    Expr *otherwise = last ? integer(0) : plus(x->shape.at[axis], -1);
    // Vectors hold only 32-bit integers.
    Type type = x->shape.at[axis]->hi <= INT32_MAX ? TYPE_I32 : TYPE_I64;
    Expr *candidate =
        choose(is_best, cast(type, index_over(x->shape).at[axis]), cast(type, otherwise));
    return cast_tensor(TYPE_I64, reduce_axes(last ? OP_MAX : OP_MIN, x->shape, axes, candidate));
}

static Tensor *build_arg_extreme(Call *call) {
    Tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", 0, x->shape.rank);
    Tensor *result = position_of_extreme((Op)call->row->variant, x, axis,
                                         flag_attribute(call, "select_last_index", false));
    return flag_attribute(call, "keepdims", true)
               ? result
               : reshape(result, dims_remove(result->shape, axis));
}

// Before opset 13, all axes from `axis` on count as one.
static Tensor *build_hardmax(Call *call) {
    Tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", call->opset < 13 ? 1 : -1, x->shape.rank);
    Tensor *rows = x;
    if (call->opset < 13)
        rows = reshape(x, dims_join(dims_slice(x->shape, 0, axis),
                                    DIMS(element_count(dims_from(x->shape, axis)))));
    Expr *best = broadcast_element(position_of_extreme(OP_MAX, rows, axis, false), rows->shape);
    Type type = rows->shape.at[axis]->hi <= INT32_MAX ? TYPE_I32 : TYPE_I64;
    Expr *is_best = equal(cast(type, index_over(rows->shape).at[axis]), cast(type, best));
    return reshape(map(rows->shape, cast(x->type, is_best)), x->shape);
}

// exp(a - b). Two equal infinities have no difference.
static Expr *ratio_of_powers(Expr *a, Expr *b) {
    return unary(OP_EXP, choose(equal(a, b), like(a, 0), sub(a, b)));
}

// The sum of g[j] * exp(x[i] - y[j]) over j >= i, from the last to the first. Its terms are scaled
// by the nearest y, so that none overflows.
static Tensor *gradient_of_log_cumsum(const Derivative *it, Tensor *y, Tensor *gradient) {
    int axis = (int)it->formula->lo;
    Dims lines = dims_remove(y->shape, axis);
    Program *program = begin_program(lines);
    Code *code = &program->code;
    Tensor *result = program_result(program, y->type, y->shape);
    Expr *later = mutable(code, "later", highest(y->type));
    Expr *sum = mutable(code, "sum", number(y->type, 0));
    Expr *step = begin_for(code, "step", integer(0), y->shape.at[axis]);
    Dims at = dims_insert(index_over(lines), axis, sub(plus(y->shape.at[axis], -1), step));
    assign(code, sum, add(load(gradient, at), mul(sum, ratio_of_powers(load(y, at), later))));
    assign(code, later, load(y, at));
    store(code, result, at, mul(sum, ratio_of_powers(load(it->input, at), later)));
    end(code);
    end_program(program);
    return result;
}

// The running sum is kept as `exp(peak) * (1 + rest)`, which neither overflows nor loses a small
// rest.
static Tensor *build_cumulative_log_sum_exp(Call *call) {
    Tensor *x = widened(input_of_rank(call, 0, 1, MAX_RANK));
    if (!is_float(x->type))
        fail("the input must be floats, not %s", type_name(x->type));
    int axis = axis_attribute(call, "axis", 0, x->shape.rank);
    Dims lines = dims_remove(x->shape, axis);
    Program *program = begin_program(lines);
    Code *code = &program->code;
    Tensor *result = program_result(program, x->type, x->shape);
    Expr *peak = mutable(code, "peak", lowest(x->type));
    Expr *rest = mutable(code, "rest", number(x->type, 0));
    Dims at = dims_insert(index_over(lines), axis,
                          begin_for(code, "step", integer(0), x->shape.at[axis]));
    Expr *value = let(code, "value", load(x, at));
    // Two equal infinities have no difference.
    Expr *gap = choose(equal(value, peak), like(value, 0), unary(OP_ABS, sub(value, peak)));
    Expr *ratio = let(code, "ratio", unary(OP_EXP, negate(gap)));
    assign(code, rest, choose(less(peak, value), mul(plus(rest, 1), ratio), add(rest, ratio)));
    assign(code, peak, maximum(peak, value));
    store(code, result, at, add(peak, unary(OP_LOG1P, rest)));
    end(code);
    end_program(program);
    with_derivative(result, (Derivative){gradient_of_log_cumsum, x, integer(axis)});
    return cast_tensor(input(call, 0)->type, result);
}

const Operator reduction_operators[] = {
    {"ArgMax", build_arg_extreme, OP_MAX},
    {"ArgMin", build_arg_extreme, OP_MIN},
    {"Hardmax", build_hardmax},
    {"LogCumSumExp", build_cumulative_log_sum_exp},
    {"ReduceL1", build_reduce, L1},
    {"ReduceL2", build_reduce, L2},
    {"ReduceLogSum", build_reduce, LOG_SUM},
    {"ReduceLogSumExp", build_reduce, LOG_SUM_EXP},
    {"ReduceMax", build_reduce, MOST},
    {"ReduceMean", build_reduce, MEAN},
    {"ReduceMin", build_reduce, LEAST},
    {"ReduceProd", build_reduce, PRODUCT},
    {"ReduceSum", build_reduce, SUM},
    {"ReduceSumSquare", build_reduce, SUM_OF_SQUARES},
    {0},
};
