// DequantizePacked: weights in the block formats of GGUF files. A format is a formula for one
// element of a block, from the block's bytes. Numbers in these formulas are offsets of bytes.
#include "compiler/onnx/ops/common.h"

typedef struct {
    Tensor *bytes; // [blocks, bytes of a block]
    Expr *row;     // which block
    Expr *place;   // of the element within it
} Block;

// ---- Fields. Codes are int32, and scales float32.

static Expr *code(int value) {
    return number(TYPE_I32, value);
}

static Expr *real(Expr *x) {
    return cast(TYPE_F32, x);
}

static Expr *byte_at(const Block *block, int start, Expr *offset) {
    return cast(TYPE_I32, load(block->bytes, DIMS(block->row, plus(offset, start))));
}

static Expr *signed_byte_at(const Block *block, int start, Expr *offset) {
    return plus(binary(OP_XOR, byte_at(block, start, offset), code(128)), -128);
}

static Expr *bits_of(Expr *x, Expr *first, int count) {
    return binary(OP_AND, binary(OP_SHR, x, cast(TYPE_I32, first)), code((1 << count) - 1));
}

static Expr *with_high_bits(Expr *low, int low_count, Expr *high) {
    return binary(OP_OR, low, binary(OP_SHL, high, code(low_count)));
}

static Expr *word_at(const Block *block, int start) {
    return with_high_bits(byte_at(block, start, integer(0)), 8, byte_at(block, start, integer(1)));
}

static Expr *half_at(const Block *block, int start) {
    return real(bitcast(TYPE_F16, cast(TYPE_U16, word_at(block, start))));
}

// Narrow fields lie in runs of `run` bytes: the first `run` fields in their lowest bits, the next
// in the bits above, and so on until the bytes are full.
static Expr *field(const Block *block, int start, int bits, int run, Expr *number) {
    Dims at = unflatten_index(number, DIMS(integer(256), integer(8 / bits), integer(run)));
    return bits_of(byte_at(block, start, add(times(at.at[0], run), at.at[2])),
                   times(at.at[1], bits), bits);
}

static Expr *own_field(const Block *block, int start, int bits, int run) {
    return field(block, start, bits, run, block->place);
}

// Which of the block's parts of `size` elements this one is in.
static Expr *part_of(const Block *block, int size) {
    return divide(block->place, integer(size));
}

static Expr *scaled(Expr *scale, Expr *steps) {
    return mul(scale, real(steps));
}

static Expr *entry_of(const int64_t *table, int count, Expr *position) {
    return load(integer_table(TYPE_I32, (Integers){(int64_t *)table, count}),
                DIMS(cast(TYPE_I64, position)));
}

// ---- Blocks with one scale

static Expr *five_bits(const Block *block, int start) {
    return with_high_bits(own_field(block, start + 4, 4, 16), 4, own_field(block, start, 1, 1));
}

static Expr *q1_0(const Block *block) {
    return scaled(half_at(block, 0), plus(times(own_field(block, 2, 1, 1), 2), -1));
}

static Expr *q2_0(const Block *block) {
    return scaled(half_at(block, 0), plus(own_field(block, 2, 2, 1), -1));
}

static Expr *q4_0(const Block *block) {
    return scaled(half_at(block, 0), plus(own_field(block, 2, 4, 16), -8));
}

static Expr *q4_1(const Block *block) {
    return add(scaled(half_at(block, 0), own_field(block, 4, 4, 16)), half_at(block, 2));
}

static Expr *q5_0(const Block *block) {
    return scaled(half_at(block, 0), plus(five_bits(block, 2), -16));
}

static Expr *q5_1(const Block *block) {
    return add(scaled(half_at(block, 0), five_bits(block, 4)), half_at(block, 2));
}

static Expr *q8_0(const Block *block) {
    return scaled(half_at(block, 0), signed_byte_at(block, 2, block->place));
}

static Expr *q8_1(const Block *block) {
    return scaled(half_at(block, 0), signed_byte_at(block, 4, block->place));
}

static Expr *q8_k(const Block *block) {
    Expr *scale = bitcast(TYPE_F32, with_high_bits(word_at(block, 0), 16, word_at(block, 2)));
    return scaled(scale, signed_byte_at(block, 4, block->place));
}

// A byte is a fraction of 256 whose first digits in base 3 are codes. They lie in three runs.
static Expr *tq1_0(const Block *block) {
    static const int64_t powers[] = {1, 3, 9, 27, 81};
    static const int runs[][2] = {{0, 32}, {32, 16}, {48, 4}}; // start, and length
    Expr *offset = integer(0);
    Expr *digit = integer(0);
    for (int r = 0; r < COUNT_OF(runs); r++) {
        Expr *place = plus(block->place, (int64_t)-COUNT_OF(powers) * runs[r][0]);
        Expr *is_reached = at_most(integer(0), place);
        offset = choose(is_reached, plus(modulo(place, integer(runs[r][1])), runs[r][0]), offset);
        digit = choose(is_reached, divide(place, integer(runs[r][1])), digit);
    }
    Expr *fraction = mul(byte_at(block, 0, offset), entry_of(powers, COUNT_OF(powers), digit));
    Expr *third = bits_of(times(bits_of(fraction, integer(0), 8), 3), integer(8), 2);
    return scaled(half_at(block, 52), plus(third, -1));
}

static Expr *tq2_0(const Block *block) {
    return scaled(half_at(block, 64), plus(own_field(block, 0, 2, 32), -1));
}

// ---- Blocks whose parts each have a quantised scale of their own

static Expr *q2_k(const Block *block) {
    Expr *both_scales = byte_at(block, 0, part_of(block, 16));
    Expr *scale = scaled(half_at(block, 80), bits_of(both_scales, integer(0), 4));
    return sub(scaled(scale, own_field(block, 16, 2, 32)),
               scaled(half_at(block, 82), bits_of(both_scales, integer(4), 4)));
}

static Expr *q3_k(const Block *block) {
    Expr *part = part_of(block, 16);
    Expr *steps = with_high_bits(field(block, 96, 4, 8, part), 4, field(block, 104, 2, 4, part));
    Expr *value = with_high_bits(own_field(block, 32, 2, 32), 2, own_field(block, 0, 1, 32));
    return scaled(scaled(half_at(block, 108), plus(steps, -32)), plus(value, -4));
}

// Eight scales (`which` is 0) or minima (1) of six bits. The first four have a byte each, whose
// spare bits complete the nibbles of the last four.
static Expr *six_bit_factor(const Block *block, int which) {
    Expr *part = part_of(block, 32);
    Expr *column = modulo(part, integer(4));
    Expr *first = byte_at(block, 4 + 4 * which, column);
    Expr *later = with_high_bits(bits_of(byte_at(block, 12, column), code(4 * which), 4), 4,
                                 bits_of(first, integer(6), 2));
    return scaled(half_at(block, 2 * which),
                  choose(less(part, integer(4)), bits_of(first, integer(0), 6), later));
}

static Expr *q4_k(const Block *block) {
    return sub(scaled(six_bit_factor(block, 0), own_field(block, 16, 4, 32)),
               six_bit_factor(block, 1));
}

static Expr *q5_k(const Block *block) {
    Expr *value = with_high_bits(own_field(block, 48, 4, 32), 4, own_field(block, 16, 1, 32));
    return sub(scaled(six_bit_factor(block, 0), value), six_bit_factor(block, 1));
}

static Expr *q6_k(const Block *block) {
    Expr *value = with_high_bits(own_field(block, 0, 4, 64), 4, own_field(block, 128, 2, 32));
    Expr *scale = scaled(half_at(block, 208), signed_byte_at(block, 192, part_of(block, 16)));
    return scaled(scale, plus(value, -32));
}

// ---- Nibbles that stand for unevenly spaced levels

static Expr *nonlinear_level(Expr *nibble) {
    static const int64_t levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};
    return entry_of(levels, COUNT_OF(levels), nibble);
}

static Expr *iq4_nl(const Block *block) {
    return scaled(half_at(block, 0), nonlinear_level(own_field(block, 2, 4, 16)));
}

static Expr *iq4_xs(const Block *block) {
    Expr *part = part_of(block, 32);
    Expr *steps = with_high_bits(field(block, 4, 4, 1, part), 4, field(block, 2, 2, 1, part));
    return scaled(scaled(half_at(block, 0), plus(steps, -32)),
                  nonlinear_level(own_field(block, 8, 4, 16)));
}

// Twice the value of a float4e2m1, so the scales below are halved.
static Expr *doubled_float4(Expr *nibble) {
    static const int64_t levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    return entry_of(levels, COUNT_OF(levels), nibble);
}

// The scale is 2^(byte - 128), which is subnormal for the two least bytes.
static Expr *mxfp4(const Block *block) {
    Expr *exponent = byte_at(block, 0, integer(0));
    Expr *bits = choose(less(exponent, code(2)), binary(OP_SHL, plus(exponent, 1), code(21)),
                        binary(OP_SHL, plus(exponent, -1), code(23)));
    return scaled(bitcast(TYPE_F32, bits), doubled_float4(own_field(block, 1, 4, 16)));
}

// The scales are float8e4m3 without a sign, and the code of NaN means zero.
static Expr *nvfp4(const Block *block) {
    Expr *byte = byte_at(block, 0, part_of(block, 16));
    Expr *exponent = bits_of(byte, integer(3), 4);
    Expr *mantissa = bits_of(byte, integer(0), 3);
    Expr *units = choose(equal(exponent, code(0)), times(mantissa, 2),
                         binary(OP_SHL, plus(mantissa, 8), exponent));
    units = choose(equal(byte, code(127)), code(0), units);
    return scaled(scaled(number(TYPE_F32, 0x1p-11), units),
                  doubled_float4(own_field(block, 4, 4, 8)));
}

typedef struct {
    const char *name;
    int elements, bytes; // of a block
    Expr *(*decode)(const Block *block);
} BlockFormat;

static const BlockFormat *format_attribute(const Call *call) {
#define ROW(name, elements, bytes)                                                                 \
    { "gguf:" #name, elements, bytes, name }
    static const BlockFormat formats[] = {
        ROW(q1_0, 128, 18),  ROW(q2_0, 64, 18),   ROW(q4_0, 32, 18),   ROW(q4_1, 32, 20),
        ROW(q5_0, 32, 22),   ROW(q5_1, 32, 24),   ROW(q8_0, 32, 34),   ROW(q8_1, 32, 36),
        ROW(q2_k, 256, 84),  ROW(q3_k, 256, 110), ROW(q4_k, 256, 144), ROW(q5_k, 256, 176),
        ROW(q6_k, 256, 210), ROW(q8_k, 256, 292), ROW(iq4_nl, 32, 18), ROW(iq4_xs, 256, 136),
        ROW(tq1_0, 256, 54), ROW(tq2_0, 256, 66), ROW(mxfp4, 32, 17),  ROW(nvfp4, 64, 36),
    };
#undef ROW
    required_attribute(call, "format");
    const char *name = string_attribute(call, "format", "");
    Strings known = {0};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        if (same_text(formats[i].name, name))
            return &formats[i];
        PUSH(known, formats[i].name);
    }
    unsupported("the format '%s' is not supported. Quantise the weights to one of: %s", name,
                join(known, ", "));
}

static Tensor *build_dequantize_packed(Call *call) {
    const BlockFormat *layout = format_attribute(call);
    Tensor *x = input_of_rank(call, 0, 1, 1);
    Type type = type_attribute(call, "output_dtype", TYPE_F32);
    if (x->type != TYPE_U8 || !is_float(type))
        fail("the input must be uint8, and 'output_dtype' a float type");
    Integers sizes = ints_attribute(call, "shape");
    if (!sizes.count || LAST(sizes) % layout->elements)
        fail("'shape' must end with a multiple of %d", layout->elements);
    Dims shape = {0};
    FOR_EACH (size, sizes)
        dims_push(&shape, as_extent(integer(size), NULL));
    Expr *count = divide(element_count(shape), integer(layout->elements));
    expect_shape(x, DIMS(times(count, layout->bytes)), "packed bytes");
    Dims blocks = DIMS(count, integer(layout->elements));
    Dims i = index_over(blocks);
    Block block = {reshape(x, DIMS(count, integer(layout->bytes))), i.at[0], i.at[1]};
    return reshape(map(blocks, cast(type, layout->decode(&block))), shape);
}

const Operator gguf_operators[] = {
    {"DequantizePacked", build_dequantize_packed,
     .note = "not the IQ1, IQ2 and IQ3 formats, which need codebooks"},
    {0},
};
