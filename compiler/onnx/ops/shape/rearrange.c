// Operators that repeat, mask or reorder elements.
#include "compiler/onnx/ops/common.h"

// Before opset 6, one axis was repeated, which a third input named.
static Dims repeats_of(Call *call, int rank) {
    if (!optional_input(call, 2)) {
        fix_length(call, 1, rank);
        return extents_input(call, 1);
    }
    Expr *count = as_extent(scalar_input(call, 1, NULL), NULL);
    Expr *axis = on_host(cast(TYPE_I64, scalar_input(call, 2, NULL)));
    return spread_over_axes(EXPRS(axis), &count, dims_filled(rank, integer(1)));
}

static Tensor *build_tile(Call *call) {
    Tensor *x = input(call, 0);
    Dims repeats = repeats_of(call, x->shape.rank);
    if (repeats.rank != x->shape.rank)
        fail("%d repeats are given for %d axes", repeats.rank, x->shape.rank);
    Dims shape = {0};
    Dims source = {0};
    for (int axis = 0; axis < repeats.rank; axis++) {
        dims_push(&shape, as_extent(mul(x->shape.at[axis], repeats.at[axis]), NULL));
        dims_push(&source, modulo(axis_variable(axis, shape.at[axis]), x->shape.at[axis]));
    }
    return map(shape, load(x, source));
}

static Tensor *build_trilu(Call *call) {
    Tensor *x = input_of_rank(call, 0, 2, MAX_RANK);
    Dims i = index_over(x->shape);
    Expr *diagonal = sub(i.at[i.rank - 1], i.at[i.rank - 2]);
    Expr *k = cast(TYPE_I64, scalar_input(call, 1, integer(0)));
    Expr *is_kept =
        flag_attribute(call, "upper", true) ? at_most(k, diagonal) : at_most(diagonal, k);
    return map(x->shape, load_if(is_kept, x, i));
}

static Expr *exact_quotient(Expr *extent, Expr *divisor, const char *what) {
    require(equal(modulo(extent, divisor), integer(0)), "%s, %s, is not a multiple of %s", what,
            expr_text(extent), expr_text(divisor));
    return divide(extent, divisor);
}

// Whether each channel's block lies together, and not each place's channels.
static bool has_channels_outermost(const Call *call) {
    return choice_attribute(call, "mode", (const char *[]){"DCR", "CRD", NULL});
}

static Tensor *build_depth_to_space(Call *call) {
    Tensor *x = input_of_rank(call, 0, 4, 4);
    Expr *block = size_attribute(call, "blocksize");
    Expr *area = mul(block, block);
    Expr *channels = exact_quotient(x->shape.at[1], area, "the number of channels");
    Dims shape =
        DIMS(x->shape.at[0], channels, mul(x->shape.at[2], block), mul(x->shape.at[3], block));
    Dims i = index_over(shape);
    Expr *in_block = add(mul(modulo(i.at[2], block), block), modulo(i.at[3], block));
    Expr *channel = has_channels_outermost(call) ? add(mul(i.at[1], area), in_block)
                                                 : add(mul(in_block, channels), i.at[1]);
    return map(shape,
               load(x, DIMS(i.at[0], channel, divide(i.at[2], block), divide(i.at[3], block))));
}

static Tensor *build_space_to_depth(Call *call) {
    Tensor *x = input_of_rank(call, 0, 4, 4);
    Expr *block = size_attribute(call, "blocksize");
    int channel = has_channels_outermost(call) ? 0 : 2;
    Dims depth = dims_insert(DIMS(block, block), channel, x->shape.at[1]);
    Dims shape = DIMS(x->shape.at[0], element_count(depth),
                      exact_quotient(x->shape.at[2], block, "the height"),
                      exact_quotient(x->shape.at[3], block, "the width"));
    Dims i = index_over(shape);
    Dims part = unflatten_index(i.at[1], depth);
    Dims place = dims_remove(part, channel);
    return map(shape, load(x, DIMS(i.at[0], part.at[channel], add(mul(i.at[2], block), place.at[0]),
                                   add(mul(i.at[3], block), place.at[1]))));
}

static Tensor *build_reverse_sequence(Call *call) {
    Tensor *x = input_of_rank(call, 0, 2, MAX_RANK);
    int batch = axis_attribute(call, "batch_axis", 1, x->shape.rank);
    int time = axis_attribute(call, "time_axis", 0, x->shape.rank);
    if (batch == time)
        fail("the batch axis and the time axis must differ");
    Tensor *lengths = cast_tensor(TYPE_I64, input_of_rank(call, 1, 1, 1));
    Expr *stop = plus(x->shape.at[time], 1);
    require_all_eventually(
        lengths->shape, within(load(lengths, reduction_over(lengths->shape)), stop), boolean(true),
        "a sequence's length is negative, or more than the time axis holds");
    Dims i = index_over(x->shape);
    Expr *length = clamp(element_along(lengths, x->shape, batch), integer(0), x->shape.at[time]);
    Expr *mirrored = sub(plus(length, -1), i.at[time]);
    Expr *step = choose(less(mirrored, integer(0)), i.at[time], mirrored);
    return map(x->shape, load(x, dims_with(i, time, step)));
}

const Operator rearrange_operators[] = {
    {"DepthToSpace", build_depth_to_space},
    {"ReverseSequence", build_reverse_sequence},
    {"SpaceToDepth", build_space_to_depth},
    {"Tile", build_tile},
    {"Trilu", build_trilu},
    {0},
};
