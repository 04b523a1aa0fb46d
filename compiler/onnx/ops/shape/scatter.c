// Writing into a copy of a tensor, at indices that come from another.
#include "compiler/onnx/ops/common.h"
#include "compiler/onnx/ops/nn/window.h"

typedef enum { NONE, SUM, PRODUCT, MOST, LEAST, MEAN } Reduction;

static Reduction reduction_attribute(const Call *call) {
    static const char *const names[] = {"none", "add", "mul", "max", "min", "mean", NULL};
    return (Reduction)choice_attribute(call, "reduction", names);
}

// The arguments of `scatter`.
typedef struct {
    Tensor *data;
    Dims target;
    Tensor *updates;
    AxisSet in_turn;
} Scatter;

// Adds up `part(value, count)` over each group: an element and the updates that land on it.
static Expr *sum_of_parts(const Scatter *it, Tensor *counts, Op part) {
    Type type = counts->type;
    Expr *own = binary(part, cast(type, element(it->data)), element(counts));
    Expr *update = binary(part, cast(type, element(it->updates)), load(counts, it->target));
    return element(scatter(OP_ADD, map(it->data->shape, own), it->target,
                           map(it->updates->shape, update), it->in_turn));
}

// Each term is divided first, so no sum overflows. For integers, the remainders make that exact.
static Tensor *scatter_mean(const Scatter *it) {
    Type type = it->data->type;
    if (type == TYPE_BOOL || it->updates->type != type)
        fail("a mean needs data and updates that are numbers of one type");
    Tensor *counts = cast_tensor(is_float(type) || type == TYPE_U64 ? type_carrier(type) : TYPE_I64,
                                 scatter(OP_ADD, map(it->data->shape, integer(1)), it->target,
                                         map(it->updates->shape, integer(1)), it->in_turn));
    Expr *mean = sum_of_parts(it, counts, OP_DIV);
    if (!is_float(type))
        mean = add(mean, divide(sum_of_parts(it, counts, OP_MOD), element(counts)));
    return map(it->data->shape, cast(type, mean));
}

static Tensor *scatter_with_reduction(const Call *call, Scatter it) {
    static const Op on_numbers[] = {REPLACE, OP_ADD, OP_MUL, OP_MAX, OP_MIN};
    static const Op on_bools[] = {REPLACE, OP_OR, OP_AND, OP_MAX, OP_MIN};
    Reduction kind = reduction_attribute(call);
    if (kind == MEAN)
        return scatter_mean(&it);
    return scatter((it.data->type == TYPE_BOOL ? on_bools : on_numbers)[kind], it.data, it.target,
                   it.updates, it.in_turn);
}

static Tensor *build_scatter_elements(Call *call) {
    Tensor *data = input(call, 0);
    int rank = data->shape.rank;
    int axis = axis_attribute(call, "axis", 0, rank);
    Tensor *indices = checked_indices(input_of_rank(call, 1, rank, rank), data->shape.at[axis]);
    Tensor *updates = input(call, 2);
    expect_shape(updates, indices->shape, "updates");
    for (int other = 0; other < rank; other++)
        if (other != axis)
            require(at_most(indices->shape.at[other], data->shape.at[other]),
                    "indices of shape %s reach outside %s", dims_text(indices->shape),
                    dims_text(data->shape));
    Dims i = index_over(updates->shape);
    return scatter_with_reduction(call, (Scatter){data, dims_with(i, axis, load(indices, i)),
                                                  updates, axis_range(axis, axis + 1, rank)});
}

static Tensor *build_scatter_nd(Call *call) {
    Tensor *data = input(call, 0);
    Tensor *indices = input_of_rank(call, 1, 1, MAX_RANK);
    Tensor *updates = input(call, 2);
    int last = indices->shape.rank - 1;
    // The ranks tell how long an index is, even when the shape of the indices does not.
    int depth = last + data->shape.rank - updates->shape.rank;
    same_extent(indices->shape.at[last], integer(depth),
                "the length of an index and the axes that the updates leave to it");
    expect_shape(updates,
                 dims_join(dims_slice(indices->shape, 0, last), dims_from(data->shape, depth)),
                 "updates");
    Dims i = index_over(updates->shape);
    Dims target = {0};
    bool is_aligned = depth == last;
    for (int axis = 0; axis < depth; axis++) {
        Tensor *coordinates =
            checked_indices(take_index(indices, last, integer(axis)), data->shape.at[axis]);
        dims_push(&target, load(coordinates, dims_slice(i, 0, last)));
        is_aligned = is_aligned && element_at(coordinates, dims_slice(i, 0, last)) == i.at[axis];
    }
    // This is how exporters assign to a slice that starts at the first element.
    if (is_aligned && reduction_attribute(call) == NONE && updates->type == data->type) {
        Dims at = index_over(data->shape);
        return map(data->shape, choose_guarded(index_within(at, updates->shape), load(updates, at),
                                               element(data)));
    }
    return scatter_with_reduction(call, (Scatter){data, dims_join(target, dims_from(i, last)),
                                                  updates, axis_range(0, last, i.rank)});
}

static Tensor *build_tensor_scatter(Call *call) {
    Tensor *cache = input_of_rank(call, 0, 2, MAX_RANK);
    Dims shape = cache->shape;
    Tensor *update = input_of_rank(call, 1, shape.rank, shape.rank);
    int axis = axis_attribute(call, "axis", -2, shape.rank);
    if (axis == 0)
        fail("the sequence axis cannot be the batch axis");
    Expr *length = update->shape.at[axis];
    expect_shape(update, dims_with(shape, axis, length), "updates");
    require(at_most(length, shape.at[axis]), "the update is longer than the cache");
    Dims batch = DIMS(shape.at[0]);
    Tensor *starts =
        optional_input(call, 2) ? cast_tensor(TYPE_I64, input(call, 2)) : map(batch, integer(0));
    expect_shape(starts, batch, "write indices");
    Dims i = index_over(shape);
    Expr *step = sub(i.at[axis], load(starts, DIMS(i.at[0])));
    if (choice_attribute(call, "mode", (const char *[]){"linear", "circular", NULL}))
        step = modulo(step, shape.at[axis]);
    else
        require_all_eventually(
            batch,
            within(load(starts, reduction_over(batch)), plus(sub(shape.at[axis], length), 1)),
            boolean(true), "a write index puts the update outside the cache");
    return map(shape, choose_guarded(within(step, length), load(update, dims_with(i, axis, step)),
                                     element(cache)));
}

// The indices are MaxPool's, so they count in the result's shape, whether that is given or not.
static Tensor *build_max_unpool(Call *call) {
    Tensor *x = input_of_rank(call, 0, 3, MAX_RANK);
    int rank = x->shape.rank;
    required_attribute(call, "kernel_shape");
    Dims kernel = spatial_attribute(call, "kernel_shape", rank - 2);
    Dims shape = optional_input(call, 2)
                     ? extents_input(call, 2)
                     : dims_join(dims_slice(x->shape, 0, 2),
                                 read_transposed_window(call, x->shape, kernel).input);
    expect_shape(input(call, 1), x->shape, "indices");
    Expr *count = element_count(shape);
    Dims target = DIMS(load(checked_indices(input(call, 1), count), index_over(x->shape)));
    Tensor *zeros = map(DIMS(count), number(x->type, 0));
    return reshape(scatter(REPLACE, zeros, target, x, axis_range(0, rank, rank)), shape);
}

const Operator scatter_operators[] = {
    {"MaxUnpool", build_max_unpool},
    {"Scatter", build_scatter_elements},
    {"ScatterElements", build_scatter_elements},
    {"ScatterND", build_scatter_nd},
    {"TensorScatter", build_tensor_scatter},
    {0},
};
