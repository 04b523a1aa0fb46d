// Rotary position embeddings, whose angles come from tables of cosines and sines.
#include "compiler/onnx/ops/microsoft/microsoft.h"
#include "compiler/onnx/ops/nn/heads.h"

enum { POSITIONS = 1, COSINES }; // and then the sines

// Without 'num_heads', a head is as long as the tables can turn.
static Tensor *rotary_heads(const Call *call) {
    if (float_attribute(call, "scale", 1) != 1)
        unsupported("a 'scale' other than 1 is not supported; multiply the tables by it");
    ignore_attributes(call, "is_packed_batching"); // which only waives a check of the length
    Tensor *x = float_input(call, 0, 3, 4);
    int64_t heads = int_attribute(call, "num_heads", 0);
    if (x->shape.rank == 4)
        return x;
    Expr *features = times(input_of_rank(call, COSINES, 2, 2)->shape.at[1], 2);
    return split_heads(x, heads ? size_attribute(call, "num_heads")
                                : as_extent(divide(x->shape.at[2], features), NULL));
}

static Tensor *table_input(const Call *call, int position, const Tensor *x) {
    Tensor *table = input_of_rank(call, position, 2, 2);
    int64_t turned = int_attribute(call, "rotary_embedding_dim", 0);
    if (turned < 0 || turned % 2 || turned > MAX_EXTENT)
        fail("'rotary_embedding_dim' must be even, and not negative");
    Expr *pairs = turned ? integer(turned / 2) : divide(x->shape.at[FEATURES], integer(2));
    same_extent(pairs, table->shape.at[1], "the numbers of rotated pairs and of angles");
    return table;
}

// A single position is that of the first token.
static Tensor *rows_for_tokens(const Call *call, Tensor *table, Dims tokens) {
    Tensor *positions = input_of_rank(call, POSITIONS, 0, 2);
    if (positions->shape.rank < 2) {
        Expr *first = cast(TYPE_I64, scalar_input(call, POSITIONS, NULL));
        positions = map(tokens, add(first, index_over(tokens).at[1]));
    }
    return rows_at(table, positions, tokens);
}

// A token has a position in time, in height and in width, and each pair follows one of them.
enum { STREAMS = 3 };

static Expr *stream_of(const Call *call, Expr *pair, Expr *pairs) {
    Integers sections = ints_attribute(call, "mrope_section");
    if (sections.count != STREAMS)
        fail("'mrope_section' has %d values, but needs %d", sections.count, STREAMS);
    FOR_EACH (section, sections)
        if (section < 0 || section > MAX_EXTENT)
            fail("'mrope_section' must hold sizes");
    const int64_t *size = sections.at;
    same_extent(integer(size[0] + size[1] + size[2]), pairs, "the sections and the rotated pairs");
    enum { IN_SECTIONS, IN_TURNS };
    int64_t layout = int_attribute(call, "mrope_layout", IN_SECTIONS);
    if (layout == IN_SECTIONS)
        return add(cast(TYPE_I64, at_most(integer(size[0]), pair)),
                   cast(TYPE_I64, at_most(integer(size[0] + size[1]), pair)));
    if (layout != IN_TURNS)
        fail("'mrope_layout' must be 0 or 1");
    Expr *turn = modulo(pair, integer(STREAMS));
    Expr *rounds = choose(equal(turn, integer(1)), integer(size[1]), integer(size[2]));
    return choose(less(divide(pair, integer(STREAMS)), rounds), turn, integer(0));
}

static Tensor *rows_for_streams(const Call *call, Tensor *table, Dims tokens) {
    expect_shape(input(call, POSITIONS), dims_insert(tokens, 0, integer(STREAMS)), "positions");
    Tensor *positions = checked_indices(input_of_rank(call, POSITIONS, 3, 3), table->shape.at[0]);
    Dims shape = dims_insert(tokens, 2, table->shape.at[1]);
    Dims i = index_over(shape);
    Expr *position = load(positions, DIMS(stream_of(call, i.at[2], shape.at[2]), i.at[0], i.at[1]));
    return map(shape, load(table, DIMS(position, i.at[2])));
}

// The row's variant says whether it is multimodal.
static Tensor *build_rotary(Call *call) {
    Tensor *x = rotary_heads(call);
    Dims tokens = DIMS(x->shape.at[BATCH], x->shape.at[TOKENS]);
    Tensor *turns[2];
    for (int i = 0; i < 2; i++) {
        Tensor *table = table_input(call, COSINES + i, x);
        turns[i] = call->row->variant ? rows_for_streams(call, table, tokens)
                                      : rows_for_tokens(call, table, tokens);
    }
    bool interleaves = flag_attribute(call, "interleaved", false);
    return like_first_input(call, rotated(x, turns[0], turns[1], interleaves));
}

const Operator rotary_operators[] = {
    {"com.microsoft.MRotaryEmbedding", build_rotary, true, .note = "no 'scale'"},
    {"com.microsoft.RotaryEmbedding", build_rotary, false, .note = "no 'scale'"},
    {0},
};
