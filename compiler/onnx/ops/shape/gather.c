// Reading a tensor at indices that come from another.
#include "compiler/onnx/lower/flow.h"
#include "compiler/onnx/ops/common.h"

static Tensor *build_gather(Call *call) {
    Tensor *data = input(call, 0);
    int axis = axis_attribute(call, "axis", 0, data->shape.rank);
    Tensor *indices = checked_indices(input(call, 1), data->shape.at[axis]);
    Dims shape = dims_join(dims_join(dims_slice(data->shape, 0, axis), indices->shape),
                           dims_from(data->shape, axis + 1));
    Dims i = index_over(shape);
    int after = axis + indices->shape.rank;
    Dims at = dims_slice(i, axis, after);
    // A known index makes this a plain view.
    Expr *position = static_count(indices) == 1 ? element_at(indices, at) : load(indices, at);
    return map(shape, load(data, dims_insert(dims_join(dims_slice(i, 0, axis), dims_from(i, after)),
                                             axis, position)));
}

static Tensor *build_gather_elements(Call *call) {
    Tensor *data = input(call, 0);
    int rank = data->shape.rank;
    int axis = axis_attribute(call, "axis", 0, rank);
    Tensor *indices = checked_indices(input_of_rank(call, 1, rank, rank), data->shape.at[axis]);
    for (int other = 0; other < rank; other++)
        if (other != axis)
            require(at_most(indices->shape.at[other], data->shape.at[other]),
                    "indices of shape %s reach outside %s", dims_text(indices->shape),
                    dims_text(data->shape));
    return map(indices->shape,
               load(data, dims_with(index_over(indices->shape), axis, element(indices))));
}

static Tensor *build_gather_nd(Call *call) {
    Tensor *data = input(call, 0);
    Tensor *indices = input_of_rank(call, 1, 1, MAX_RANK);
    int last = indices->shape.rank - 1;
    int batch = normalize_axis(int_attribute(call, "batch_dims", 0), last + 1);
    Expr *depth = integer(decided_extent(indices->shape.at[last], data->shape.rank - batch));
    Dims rest = dims_from(data->shape, (int)MIN(batch + depth->lo, MAX_RANK + 1));
    Dims shape = dims_join(dims_slice(indices->shape, 0, last), rest);
    Dims i = index_over(shape);
    Dims source = dims_slice(i, 0, batch);
    for (int axis = 0; axis < batch; axis++)
        same_extent(data->shape.at[axis], indices->shape.at[axis], "the batch axes");
    for (int c = 0; c < depth->lo; c++) {
        Tensor *coordinates =
            checked_indices(take_index(indices, last, integer(c)), data->shape.at[batch + c]);
        dims_push(&source, load(coordinates, dims_slice(i, 0, last)));
    }
    return map(shape, load(data, dims_join(source, dims_from(i, last))));
}

const Operator gather_operators[] = {
    {"Gather", build_gather},
    {"GatherElements", build_gather_elements},
    {"GatherND", build_gather_nd},
    {0},
};
