// Products of two quantised operands become exact sums of products of their codes, scaled once.
//
// The weights are stored as int8 less a zero point z, and the data as the machine's dot product
// wants them, which is d = a + Z for centred data a. Over a depth of K:
//
//     sum(a * (w - z)) = sum(d * w) - Z * sum(w) - z * (sum(d) - K * Z)
#include "compiler/passes/quant/narrow_operands.h"

#include "compiler/ir/evaluate.h"

#include <math.h>

typedef struct {
    Expr *source;        // the load of the data
    Coded own;           // the data, over the axes of that tensor
    Coded data, weights; // over the node's
    double largest_sum;
} Product;

static double magnitude(const Expr *e) {
    return MAX(-(double)e->lo, (double)e->hi);
}

static bool is_byte_code(Coded coded) {
    return is_integer(coded.code->type) && type_bits(coded.code->type) <= 8 &&
           (!coded.zero || coded.zero->type == TYPE_I32) &&
           magnitude(centred_code(coded, TYPE_I32)) <= UINT8_MAX;
}

static Expr *zero_of(Coded coded) {
    return coded.zero ? coded.zero : number(TYPE_I32, 0);
}

// What turns a code into one of `type`, whose range is as wide or wider.
static int shift_into(Type type, const Expr *code) {
    return code->hi > type_highest(type) ? -128 : code->lo < type_lowest(type) ? 128 : 0;
}

static bool holds_zero_point(Type type, Coded coded) {
    int shift = shift_into(type, coded.code);
    return zero_of(coded)->lo + shift >= type_lowest(type) &&
           zero_of(coded)->hi + shift <= type_highest(type);
}

// Padding is written as the zero point.
static bool can_be_padded(Coded coded) {
    return holds_zero_point(TYPE_U8, coded) && holds_zero_point(TYPE_I8, coded) &&
           !(coded.inside->axes &
             ((coded.zero ? coded.zero->axes : 0) | (coded.scale ? coded.scale->axes : 0)));
}

static bool find_product(const Node *node, Expr *data, Expr *weights, Product *product) {
    product->source = data;
    if (data->op != OP_LOAD || !find_codes(weights, &product->weights) ||
        !find_codes(load(data->tensor, index_over(data->tensor->shape)), &product->own) ||
        !is_byte_code(product->own) || !is_byte_code(product->weights))
        return false;
    AxisValues index = {0};
    for (int axis = 0; axis < data->tensor->shape.rank; axis++)
        index.at[axis] = data->args[axis];
    product->data = substitute_codes(product->own, &index);
    // An open depth may overflow only where the model itself sums in int32.
    product->largest_sum = (double)element_count(node->extents)->hi *
                           magnitude(centred_code(product->own, TYPE_I32)) *
                           magnitude(centred_code(product->weights, TYPE_I32));
    return is_true(product->weights.inside) && can_be_padded(product->own) &&
           !uses_reduction(product->data.scale) && !uses_reduction(product->weights.scale) &&
           !uses_reduction(product->data.zero) && !uses_reduction(product->weights.zero);
}

// `sum` is the product's total before its scales.
static void scale_sum(Node *node, const Product *product, Type type, Expr *sum) {
    Expr *scale = NULL;
    Expr *scales[] = {product->data.scale, product->weights.scale};
    for (int i = 0; i < 2; i++)
        scale = scale && scales[i] ? mul(scale, scales[i]) : scale ? scale : scales[i];
    sum = cast(type, sum);
    node->value = replace(node->value, accumulator(type), scale ? mul(sum, scale) : sum);
}

// The sum of one operand alone.
static Expr *sum_of(const Node *node, Expr *operand) {
    Dims shape = result_of(node)->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = uses_axis(operand, axis) ? shape.at[axis] : integer(1);
    Tensor *sums = reduce(OP_ADD, shape, node->extents, operand);
    if (sums->is_constant)
        make_weight(sums);
    return load(sums, index_over(shape));
}

static Expr *weights_as_int8(const Product *product) {
    Expr *shift = number(TYPE_I32, shift_into(TYPE_I8, product->weights.code));
    return cast(TYPE_I8, add(cast(TYPE_I32, product->weights.code), shift));
}

// The root mean square of some of the weights.
static double typical_weight(const Node *node, const Product *product) {
    enum { SAMPLES = 4096, PRIME = 1000003, USUAL = 40 };
    if (weights_are_hidden())
        return USUAL;
    const Expr *weights = stored(node, weights_as_int8(product), -1);
    if (weights->op != OP_LOAD || !weights->tensor->is_constant || tensor_is_empty(weights->tensor))
        return INT8_MAX;
    const int8_t *codes = tensor_data(weights->tensor);
    double squares = 0;
    for (int64_t i = 0; i < SAMPLES; i++)
        squares += pow(codes[i * PRIME % static_count(weights->tensor)], 2);
    return sqrt(squares / SAMPLES);
}

// Whether a dot product of bytes that sums in 16 bits is likely to have room for this one's data.
// Its microkernel is exact either way, but without that room int16 data are a little faster.
static bool suits_saturating_dots(const Node *node, const Product *product,
                                  const Machine *machine) {
    enum { SHORTEST_RUN = 16, UNKNOWN_ZERO = 64, ABOVE_ZERO = 48, HALF_RANGE = 128 };
    // The largest of the few thousand pairs, or fours, of weights that meet a chunk of data.
    const double largest_pair = 4.8, largest_four = 7;
    bool is_deep = false;
    for (int axis = 0; axis < node->extents.rank; axis++)
        is_deep = is_deep || node->extents.at[axis]->lo >= SHORTEST_RUN;
    if (!is_deep || !dims_are_static(node->extents) || !reads_only_weights(product->weights.code))
        return false;
    const Expr *zero = zero_of(product->own);
    // A calibrated range that reaches far below zero is one whose data lie as far above it.
    int64_t below = zero->lo + shift_into(TYPE_U8, product->own.code);
    int64_t code = is_constant(zero) ? below + MAX(below, ABOVE_ZERO) : UNKNOWN_ZERO + ABOVE_ZERO;
    // With one multiplier, int16 data beat sums of two. So bytes must be sure of sums of four.
    if (machine->has_one_integer_multiplier)
        return (double)(code - ABOVE_ZERO + HALF_RANGE) * largest_four *
                   typical_weight(node, product) <=
               INT16_MAX;
    return code * UINT8_MAX <= INT16_MAX ||
           (double)code * largest_pair * typical_weight(node, product) <= INT16_MAX;
}

// Sets the node's term, and returns Z.
static Expr *copy_data(Node *node, const Product *product, const Machine *machine, int group,
                       Regrouped *regrouped) {
    Coded own = product->own;
    Expr *value = choose_guarded(own.inside, centred_code(own, TYPE_I16), number(TYPE_I16, 0));
    Expr *offset = number(TYPE_I32, 0);
    if (group == 4) {
        Type type = machine->dots_signed_bytes ? TYPE_I8 : TYPE_U8;
        Expr *shift = number(TYPE_I32, shift_into(type, own.code));
        offset = add(zero_of(product->data), shift);
        value = choose(own.inside,
                       guard_loads(own.inside, cast(type, add(cast(TYPE_I32, own.code), shift))),
                       cast(type, add(zero_of(own), shift)));
    }
    if (group) {
        *regrouped = regroup_data(node, product->source, value, -1, group);
    } else {
        Tensor *centred = map(product->source->tensor->shape, value);
        centred->producer->is_operand_copy = true;
        *regrouped =
            (Regrouped){load(centred, load_index(product->source)), .exists = boolean(true)};
    }
    node->term = cast(TYPE_I32, regrouped->load);
    return offset;
}

bool contract_integers(Node *node, const Machine *machine) {
    Product product;
    Type type = node->term->type;
    if (column_axis(node) < 0 || !node->extents.rank || !uses_reduction(node->term) ||
        !find_product(node, node->term, node->factor, &product) ||
        (type == TYPE_F32 && dims_are_static(node->extents) && product.largest_sum > INT32_MAX))
        return false;
    if (type == TYPE_F32 && product.largest_sum > INT32_MAX)
        require(at_most(element_count(node->extents), integer(INT32_MAX / (UINT8_MAX * UINT8_MAX))),
                "a quantised product is too deep for its 32-bit sums");
    Expr *depth = cast(TYPE_I32, element_count(node->extents));
    Regrouped regrouped;
    bool has_room = machine->has_saturating_dots && suits_saturating_dots(node, &product, machine);
    Expr *offset =
        copy_data(node, &product, machine, has_room ? 4 : machine->dot_group, &regrouped);

    Expr *shift = number(TYPE_I32, shift_into(TYPE_I8, product.weights.code));
    Expr *code = weights_as_int8(&product);
    code = choose_guarded(regrouped.exists, substitute(code, &regrouped.old_axes), like(code, 0));
    code = stored(node, code, -1);
    // The data are bytes all the same if another of the bundle's machines multiplies those.
    if (machine->has_saturating_dots && machine->dot_group == 4 && !has_room && code->op == OP_LOAD)
        code->tensor->is_saturating = true;
    node->factor = cast(TYPE_I32, code);

    Expr *sum = accumulator(TYPE_I32);
    Expr *zero = add(zero_of(product.weights), shift);
    if (!is_value(offset, 0))
        sum = sub(sum, mul(sum_of(node, node->factor), offset));
    if (!is_value(zero, 0))
        sum = sub(sum, mul(zero, sub(sum_of(node, node->term), mul(depth, offset))));
    scale_sum(node, &product, type, sum);
    return true;
}

// It reads the codes where they are, since a wider copy would take scarce memory.
static void sum_window_in_integers(Node *node, const Product *product) {
    Type type = node->term->type;
    Expr *code = choose_guarded(both(load_guard(product->source), product->data.inside),
                                centred_code(product->data, TYPE_I32), number(TYPE_I32, 0));
    Expr *weight = centred_code(product->weights, TYPE_I32);
    bool is_byte = weight->lo >= INT8_MIN && weight->hi <= INT8_MAX;
    weight = stored(node, cast(is_byte ? TYPE_I8 : TYPE_I16, weight), -1);
    node->term = mul(code, cast(TYPE_I32, weight));
    scale_sum(node, product, type, accumulator(TYPE_I32));
}

// A window's sums are short, so float32 holds them exactly, and mostly multiplies faster than
// int32.
bool reduce_window_of_codes(Node *node, const Machine *machine) {
    enum { EXACT_FLOATS = 1 << 24 };
    Product product;
    Type type = node->term->type;
    if (node->combine != OP_ADD || node->term->op != OP_MUL ||
        !reads_only_constants(node->term->args[1]) ||
        !find_product(node, node->term->args[0], node->term->args[1], &product) ||
        product.largest_sum > EXACT_FLOATS)
        return false;
    if (machine->has_slow_floats) {
        sum_window_in_integers(node, &product);
        return true;
    }
    Tensor *centred = map(product.source->tensor->shape,
                          choose_guarded(product.own.inside, centred_code(product.own, TYPE_F32),
                                         number(TYPE_F32, 0)));
    centred->producer->is_operand_copy = true;
    node->term = mul(load_if(load_guard(product.source), centred, load_index(product.source)),
                     stored(node, centred_code(product.weights, TYPE_F32), -1));
    Expr *sum = accumulator(TYPE_F32);
    if (type == TYPE_I32) {
        Expr *limit = like(sum, EXACT_FLOATS / 4.0);
        sum = product.largest_sum < limit->value.real ? round_to_code(sum, negate(limit), limit)
                                                      : sum;
    }
    scale_sum(node, &product, type, sum);
    return true;
}
