// MurmurHash3 in its 32-bit form, which skl2onnx writes for a FeatureHasher.
#include "compiler/onnx/ops/common.h"
#include "compiler/tensorlib/spans.h"

static Expr *word(uint32_t value) {
    return number(TYPE_U32, value);
}

static Expr *rotated(Expr *x, uint32_t bits) {
    return binary(OP_OR, binary(OP_SHL, x, word(bits)), binary(OP_SHR, x, word(32 - bits)));
}

static Expr *with_tail(Expr *hash, Expr *block) {
    return binary(OP_XOR, hash, mul(rotated(mul(block, word(0xcc9e2d51)), 15), word(0x1b873593)));
}

static Expr *with_block(Expr *hash, Expr *block) {
    return add(mul(rotated(with_tail(hash, block), 13), word(5)), word(0xe6546b64));
}

static Expr *folded(Expr *x, uint32_t bits) {
    return binary(OP_XOR, x, binary(OP_SHR, x, word(bits)));
}

static Expr *finished(Expr *hash, Expr *length) {
    hash = mul(folded(binary(OP_XOR, hash, cast(TYPE_U32, length)), 16), word(0x85ebca6b));
    return folded(mul(folded(hash, 13), word(0xc2b2ae35)), 16);
}

static Tensor *hash_strings(StringTensor x, Expr *seed) {
    Dims i = index_over(x.spans->shape);
    Program *program = begin_program(x.spans->shape);
    Code *code = &program->code;
    Tensor *hashes = program_result(program, TYPE_U32, x.spans->shape);
    Span text = read_span(code, x, i);
    Expr *length = sub(text.stop, text.start);
    Expr *hash = mutable(code, "hash", seed);
    Expr *block = mutable(code, "block", word(0));
    Expr *k = begin_for(code, "k", integer(0), length);
    Expr *place = binary(OP_AND, k, integer(3));
    Expr *byte = binary(OP_SHL, byte_at(text, add(text.start, k)), times(place, 8));
    assign(code, block, binary(OP_OR, block, cast(TYPE_U32, byte)));
    begin_when(code, equal(place, integer(3)));
    assign(code, hash, with_block(hash, block));
    assign(code, block, word(0));
    end(code);
    end(code);
    store(code, hashes, i, finished(with_tail(hash, block), length));
    end_program(program);
    return hashes;
}

static Tensor *hash_numbers(Tensor *x, Expr *seed) {
    int bytes = type_bytes(x->type);
    if (bytes < 4)
        fail("the input must be strings, or numbers of 32 or 64 bits, not %s", type_name(x->type));
    Expr *bits = bitcast(bytes == 4 ? TYPE_U32 : TYPE_U64, element(x));
    Expr *hash = with_block(seed, cast(TYPE_U32, bits));
    if (bytes == 8)
        hash = with_block(hash, cast(TYPE_U32, binary(OP_SHR, bits, like(bits, 32))));
    return map(x->shape, finished(hash, integer(bytes)));
}

static Tensor *build_murmur_hash(Call *call) {
    Expr *seed = word((uint32_t)int_attribute(call, "seed", 0));
    Tensor *hashes = holds_strings(input_value(call, 0)) ? hash_strings(string_input(call, 0), seed)
                                                         : hash_numbers(input(call, 0), seed);
    return cast_tensor(flag_attribute(call, "positive", true) ? TYPE_U32 : TYPE_I32, hashes);
}

const Operator murmur_operators[] = {
    {"com.microsoft.MurmurHash3", build_murmur_hash},
    {0},
};
