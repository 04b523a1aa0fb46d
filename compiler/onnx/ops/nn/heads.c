#include "compiler/onnx/ops/nn/heads.h"

Tensor *split_heads(Tensor *x, Expr *heads) {
    Dims shape = DIMS(x->shape.at[0], x->shape.at[1], heads, divide(x->shape.at[2], heads));
    return move_axis(reshape(x, shape), 2, HEADS);
}

Tensor *heads_input(const Call *call, int position, const char *attribute) {
    Tensor *x = input_of_rank(call, position, 3, 4);
    return x->shape.rank == 4 ? x : split_heads(x, size_attribute(call, attribute));
}

Tensor *joined_heads(Tensor *y) {
    Dims shape = y->shape;
    return reshape(move_axis(y, HEADS, 2), DIMS(shape.at[BATCH], shape.at[TOKENS],
                                                mul(shape.at[HEADS], shape.at[FEATURES])));
}

Tensor *like_first_input(const Call *call, Tensor *y) {
    y = cast_tensor(input(call, 0)->type, y);
    return input(call, 0)->shape.rank == 4 ? y : joined_heads(y);
}

Tensor *grouped_product(Tensor *a, Tensor *b) {
    Expr *group = divide(a->shape.at[HEADS], b->shape.at[HEADS]);
    require(equal(mul(group, b->shape.at[HEADS]), a->shape.at[HEADS]),
            "%s query heads cannot share %s key or value heads", expr_text(a->shape.at[HEADS]),
            expr_text(b->shape.at[HEADS]));
    same_extent(a->shape.at[BATCH], b->shape.at[BATCH], "the batch sizes");
    Dims depth = DIMS(same_extent(a->shape.at[3], b->shape.at[2], "the inner sizes"));
    Dims shape = dims_with(a->shape, 3, b->shape.at[3]);
    Dims i = index_over(shape);
    Expr *k = reduction_over(depth).at[0];
    a = widened(a);
    b = cast_tensor(a->type, b);
    return contract(shape, depth, load(a, dims_with(i, 3, k)),
                    load(b, DIMS(i.at[BATCH], divide(i.at[HEADS], group), k, i.at[3])));
}

Tensor *scaled(const Call *call, Tensor *x, Expr *features) {
    if (!is_float(x->type))
        fail("the queries must be floats, not integers");
    Expr *value = element(x);
    Expr *scale = like(value, float_attribute(call, "scale", 0));
    if (is_value(scale, 0))
        scale = divide(like(value, 1), unary(OP_SQRT, cast(x->type, features)));
    return map(x->shape, mul(value, scale));
}

Tensor *scores_of(const Call *call, Tensor *query, Tensor *key) {
    return scaled(call, grouped_product(query, move_axis(key, FEATURES, TOKENS)),
                  query->shape.at[FEATURES]);
}

Tensor *softmax_of_rows(Tensor *scores) {
    return masked_softmax(scores, axis_range(3, 4, 4));
}

Tensor *after_past(const Call *call, int position, Tensor *recent) {
    if (!optional_input(call, position))
        return recent;
    return concat((Tensors){(Tensor *[]){input(call, position), recent}, 2}, TOKENS);
}

Tensor *soft_capped(const Call *call, Tensor *scores) {
    double limit = float_attribute(call, "softcap", 0);
    Expr *cap = number(scores->type, limit);
    return limit > 0 ? map(scores->shape, mul(unary(OP_TANH, divide(element(scores), cap)), cap))
                     : scores;
}

Tensor *rows_at(Tensor *table, Tensor *positions, Dims tokens) {
    Tensor *rows =
        map(tokens, broadcast_element(checked_indices(positions, table->shape.at[0]), tokens));
    Dims shape = dims_insert(tokens, 2, table->shape.at[1]);
    Dims i = index_over(shape);
    return map(shape, load(table, DIMS(load(rows, dims_slice(i, 0, 2)), i.at[2])));
}

// The features are seen as two axes, of which one has the two members of a pair.
static Tensor *all_rotated(Tensor *x, Tensor *cosines, Tensor *sines, bool is_interleaved) {
    int member_axis = is_interleaved ? 4 : 3;
    Dims shape =
        dims_insert(dims_with(x->shape, FEATURES, cosines->shape.at[2]), member_axis, integer(2));
    Tensor *split = reshape(widened(x), shape);
    Dims i = index_over(shape);
    Expr *member = i.at[member_axis];
    Dims turn = DIMS(i.at[BATCH], i.at[TOKENS], i.at[is_interleaved ? 3 : 4]);
    Expr *partner = load(split, dims_with(i, member_axis, sub(integer(1), member)));
    Expr *straight = mul(element(split), cast(split->type, load(cosines, turn)));
    Expr *across = mul(partner, cast(split->type, load(sines, turn)));
    Expr *value = add(straight, choose(equal(member, integer(0)), negate(across), across));
    return reshape(map(shape, cast(x->type, value)), x->shape);
}

Tensor *rotated(Tensor *x, Tensor *cosines, Tensor *sines, bool is_interleaved) {
    Expr *features = x->shape.at[FEATURES];
    expect_shape(sines, cosines->shape, "sines");
    Expr *turned = times(cosines->shape.at[2], 2);
    require(at_most(turned, features), "%s rotated features do not fit heads of %s",
            expr_text(turned), expr_text(features));
    if (turned == features)
        return all_rotated(x, cosines, sines, is_interleaved);
    Tensors parts = {0};
    PUSH(parts,
         all_rotated(slice_axis(x, FEATURES, integer(0), turned), cosines, sines, is_interleaved));
    PUSH(parts, slice_axis(x, FEATURES, turned, maximum(sub(features, turned), integer(0))));
    return concat(parts, FEATURES);
}
