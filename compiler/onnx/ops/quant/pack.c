// Small codes in and out of a stream of bits. Each group of codes is the digits of one number, and
// the numbers lie end to end, low bits first. All of this works along the last axis.
#include "compiler/onnx/ops/common.h"

typedef struct {
    int64_t radix;
    Integers powers; // one for each digit of a group
    int width;       // of a group's number, in bits
} Packing;

static Packing read_packing(const Call *call) {
    bool has_bits = find_attribute(call, "bits");
    if (has_bits == (find_attribute(call, "radix") || find_attribute(call, "group_size")))
        fail("either 'bits', or 'radix' and 'group_size', must be given");
    int64_t bits = int_attribute(call, "bits", 1);
    if (bits < 1 || bits > 8)
        fail("'bits' must be between 1 and 8");
    Packing packing = {has_bits ? 1 << bits : required_int(call, "radix")};
    int64_t digits = has_bits ? 1 : required_int(call, "group_size");
    if (packing.radix < 2 || packing.radix > 256 || digits < 1)
        fail("'radix' must be between 2 and 256, and 'group_size' positive");
    int64_t power = 1;
    for (; packing.powers.count < digits; power *= packing.radix) {
        if (power > INT64_MAX / packing.radix)
            fail("'radix' to the power of 'group_size' must fit in an int64");
        PUSH(packing.powers, power);
    }
    while ((power - 1) >> packing.width)
        packing.width++;
    return packing;
}

static int storage_bits(Type type) {
    if (type != TYPE_U8 && type != TYPE_U32)
        fail("packed words must be uint8 or uint32, not %s", type_name(type));
    return type_bits(type);
}

static Expr *last_of(Dims dims) {
    return dims.at[dims.rank - 1];
}

static Dims with_last(Dims dims, Expr *value) {
    return dims_with(dims, dims.rank - 1, value);
}

// Reads a stream of pieces of `from` bits as `count` pieces of `to` bits, which are uint64.
static Tensor *recut(Tensor *x, int from, int to, Expr *count) {
    Dims shape = with_last(x->shape, count);
    Dims overlaps = DIMS(integer(ceil_quotient(to, from) + (to % from != 0)));
    Dims i = index_over(shape);
    Expr *start = times(last_of(i), to);
    Expr *source = add(divide(start, integer(from)), reduction_over(overlaps).at[0]);
    Expr *offset = sub(times(source, from), start);
    Expr *exists = both(less(source, last_of(x->shape)), less(offset, integer(to)));
    Expr *piece = cast(TYPE_U64, load_if(exists, x, with_last(i, source)));
    piece = binary(OP_SHR, piece, cast(TYPE_U64, maximum(negate(offset), integer(0))));
    piece = binary(OP_SHL, piece, cast(TYPE_U64, maximum(offset, integer(0))));
    Expr *mask = cast(TYPE_U64, integer(INT64_MAX >> (63 - to)));
    return reduce(OP_ADD, shape, overlaps, binary(OP_AND, piece, mask));
}

static Expr *words_for(const Packing *packing, Expr *groups, int word_bits) {
    return ceil_divide(times(groups, packing->width), integer(word_bits));
}

static Tensor *build_pack(Call *call) {
    Packing packing = read_packing(call);
    Type type = type_attribute(call, "output_type", TYPE_U8);
    Tensor *x = input_of_rank(call, 0, 1, MAX_RANK);
    if (x->type != TYPE_U8)
        fail("the codes must be uint8, not %s", type_name(x->type));
    int axis = axis_attribute(call, "axis", -1, x->shape.rank);
    x = move_axis(x, axis, x->shape.rank - 1);
    Dims digits = DIMS(integer(packing.powers.count));
    Dims shape = with_last(x->shape, ceil_divide(last_of(x->shape), digits.at[0]));
    Dims i = index_over(shape);
    Dims digit = reduction_over(digits);
    Expr *place = add(mul(last_of(i), digits.at[0]), digit.at[0]);
    Expr *code = load_if(less(place, last_of(x->shape)), x, with_last(i, place));
    Tensor *groups =
        reduce(OP_ADD, shape, digits,
               mul(cast(TYPE_U64, code), load(integer_table(TYPE_U64, packing.powers), digit)));
    int bits = storage_bits(type);
    Tensor *words = recut(groups, packing.width, bits, words_for(&packing, last_of(shape), bits));
    return move_axis(cast_tensor(type, words), shape.rank - 1, axis);
}

static Tensor *build_unpack(Call *call) {
    Packing packing = read_packing(call);
    Tensor *x = input_of_rank(call, 0, 1, MAX_RANK);
    int bits = storage_bits(x->type);
    int axis = axis_attribute(call, "axis", -1, x->shape.rank);
    x = move_axis(x, axis, x->shape.rank - 1);
    Expr *digits = integer(packing.powers.count);
    Dims shape = with_last(x->shape, as_extent(scalar_input(call, 1, NULL), NULL));
    Expr *group_count = ceil_divide(last_of(shape), digits);
    same_extent(last_of(x->shape), words_for(&packing, group_count, bits),
                "the numbers of words given and of words that the count needs");
    Tensor *groups = recut(x, bits, packing.width, group_count);
    Dims i = index_over(shape);
    Expr *group = load(groups, with_last(i, divide(last_of(i), digits)));
    Expr *power = load(integer_table(TYPE_U64, packing.powers), DIMS(modulo(last_of(i), digits)));
    Expr *code = modulo(divide(group, power), like(group, (double)packing.radix));
    return move_axis(map(shape, cast(TYPE_U8, code)), shape.rank - 1, axis);
}

const Operator pack_operators[] = {
    {"Pack", build_pack},
    {"Unpack", build_unpack},
    {0},
};
