// Weights that stay narrow beside float32 data. The contraction's factor becomes the formula that
// widens them; a scale for each column moves to the epilogue, and blocks get an axis of their own.
#include "compiler/passes/quant/narrow_operands.h"

// The reduction axis that a parameter divides into blocks, and their size; or -1.
static int blocked_axis(Expr *parameter, int64_t *size) {
    Exprs quotients = parameter ? parts_of(parameter, OP_DIV) : (Exprs){0};
    FOR_EACH (quotient, quotients) {
        const Expr *k = quotient->args[0];
        if (is_variable(k, VARIABLE_AXIS) && uses_reduction(k) && is_constant(quotient->args[1])) {
            *size = quotient->args[1]->lo;
            return k->variable->position - MAX_RANK;
        }
    }
    return -1;
}

// Fills the last block up with zeros, on both sides of the product.
static void pad_blocks(Node *node, Coded *weights, int axis, int64_t size) {
    Tensor *data = node->term->tensor;
    Regrouped regrouped =
        regroup_data(node, node->term, load(data, index_over(data->shape)), axis, (int)size);
    node->term = regrouped.load;
    *weights = substitute_codes(*weights, &regrouped.old_axes);
    weights->code = choose_guarded(regrouped.exists, weights->code, like(weights->code, 0));
}

static bool has_whole_words(Dims extents) {
    for (int axis = 0; axis < extents.rank; axis++)
        if (is_value(modulo(extents.at[axis], integer(NIBBLES_PER_WORD)), 0))
            return true;
    return false;
}

// Codes that fit are stored as unsigned nibbles, and the others as they are.
static Coded in_fewest_bits(const Node *node, Coded weights) {
    const Expr *code = weights.code;
    if (type_bits(code->type) == 16)
        return weights;
    if (code->hi - code->lo > 15 || !has_whole_words(node->extents) ||
        (code->axes >> MAX_RANK) != (1U << node->extents.rank) - 1) {
        weights.code = cast(code->lo < 0 ? TYPE_I8 : TYPE_U8, weights.code);
        return weights;
    }
    Expr *shift = number(TYPE_I32, (double)-code->lo);
    weights.code = cast(TYPE_U4, add(cast(TYPE_I32, weights.code), shift));
    if (code->lo)
        weights.zero = weights.zero ? add(weights.zero, cast(weights.zero->type, shift)) : shift;
    return weights;
}

static bool loads_widened_copy(const Expr *e) {
    const Node *producer = e->op == OP_LOAD ? e->tensor->producer : NULL;
    return producer && producer->kind == NODE_MAP && producer->value->op == OP_CAST &&
           is_narrow(producer->value->args[0]->type);
}

// A parameter as float32, from the narrowest type that is known to hold it.
static Expr *stored_parameter(const Node *node, Expr *e) {
    while (e->type == TYPE_F32 && (e->op == OP_CAST || loads_widened_copy(e)))
        e = e->op == OP_CAST ? e->args[0] : inline_load(e);
    if (is_integer(e->type) && e->lo >= 0 && e->hi <= UINT8_MAX)
        e = cast(TYPE_U8, e);
    return cast(TYPE_F32, stored(node, e, -1));
}

// Whether it has a value for each weight, so that nothing would be saved.
static bool is_dense(const Expr *parameter, const Expr *code) {
    return parameter && (parameter->axes & code->axes) == code->axes;
}

void widen_in_kernel(Node *node, Coded weights) {
    enum { LARGEST_BLOCK = 1 << 16 };
    Node draft = *node;
    if (!is_true(weights.inside) || column_axis(&draft) < 0 || !dims_are_static(draft.extents))
        return;
    int64_t size = 0;
    int axis = blocked_axis(weights.scale, &size);
    if (axis >= 0 && size <= LARGEST_BLOCK && draft.extents.rank < MAX_RANK / 2) {
        if (draft.extents.at[axis]->lo % size && draft.term->op == OP_LOAD)
            pad_blocks(&draft, &weights, axis, size);
        if (draft.extents.at[axis]->lo % size == 0) {
            AxisValues split = split_reduction_axis(&draft, axis, integer(size));
            weights = substitute_codes(weights, &split);
        }
    }
    if (is_dense(weights.scale, weights.code) || is_dense(weights.zero, weights.code))
        return;
    weights = in_fewest_bits(&draft, weights);
    draft.factor = cast(TYPE_F32, stored(&draft, weights.code, -1));
    if (weights.zero)
        draft.factor = sub(draft.factor, stored_parameter(&draft, weights.zero));
    Expr *sum = accumulator(TYPE_F32);
    if (uses_reduction(weights.scale))
        draft.factor = mul(draft.factor, stored_parameter(&draft, weights.scale));
    else if (weights.scale)
        draft.value = replace(draft.value, sum, mul(sum, weights.scale));
    *node = draft;
}
