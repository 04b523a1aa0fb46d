// SparseAttention is GroupQueryAttention in which each head sees only some blocks of the keys. The
// hidden scores are still computed, and are masked by a bias.
#include "compiler/onnx/ops/microsoft/placement.h"

enum { ROW_STARTS = 5, COLUMNS, TOTAL, COUNTS, SPARSE_COSINES, SPARSE_SINES };

// The first blocks of each layout, from their compressed sparse rows: [layouts, blocks, blocks].
static Tensor *visible_blocks(const Call *call, Expr *blocks) {
    Tensor *starts = cast_tensor(TYPE_I64, input_of_rank(call, ROW_STARTS, 2, 2));
    Tensor *columns = cast_tensor(TYPE_I64, input_of_rank(call, COLUMNS, 2, 2));
    Dims rows = DIMS(same_extent(starts->shape.at[0], columns->shape.at[0], "the layouts"), blocks);
    require(less(blocks, starts->shape.at[1]), "the layouts are too short for the total length");
    Tensor *none = map(dims_insert(rows, 2, blocks), boolean(false));
    Program *program = begin_program(rows);
    Code *code = &program->code;
    Tensor *visible = program_result_from(program, none);
    Dims row = index_over(rows);
    Expr *first = maximum(load(starts, row), integer(0));
    Expr *stop = minimum(load(starts, dims_with(row, 1, plus(row.at[1], 1))), columns->shape.at[1]);
    Expr *entry = begin_for(code, "entry", first, stop);
    Expr *column = let(code, "column", load(columns, DIMS(row.at[0], entry)));
    begin_when(code, within(column, blocks));
    store(code, visible, dims_insert(row, 2, column), boolean(true));
    end(code);
    end(code);
    end_program(program);
    return visible;
}

// The heads take the layouts in turn.
static Tensor *block_bias(const Call *call, Tensor *counts) {
    Expr *size = size_attribute(call, "sparse_block_size");
    Expr *tokens = input_of_rank(call, 0, 3, 3)->shape.at[1];
    Expr *most = add(input_of_rank(call, PAST_KEY, 4, 4)->shape.at[2], tokens);
    Expr *total = as_extent(scalar_input(call, TOTAL, NULL), most);
    Expr *blocks = ceil_divide(total, size);
    Tensor *visible = visible_blocks(call, blocks);
    require(less(integer(0), visible->shape.at[0]), "there is no layout");
    Dims shape = DIMS(counts->shape.at[0], size_attribute(call, "num_heads"), tokens, total);
    Dims i = index_over(shape);
    Expr *start = sub(cast(TYPE_I64, load(counts, DIMS(i.at[0]))), tokens);
    Expr *own = divide(add(choose(equal(total, tokens), integer(0), start), i.at[2]), size);
    Dims block = DIMS(modulo(i.at[1], visible->shape.at[0]), own, divide(i.at[3], size));
    return map(shape, choose(load_if(within(own, blocks), visible, block), number(TYPE_F32, 0),
                             lowest(TYPE_F32)));
}

static Tensor *build_sparse_attention(Call *call) {
    Tensor *counts = input_of_rank(call, COUNTS, 1, 1);
    Tensor *operands[SCORE_BIAS + 1] = {0};
    for (int i = 0; i <= PAST_VALUE; i++)
        operands[i] = optional_input(call, i);
    operands[LAST_POSITIONS] = map(counts->shape, plus(element(counts), -1));
    operands[TOTAL_LENGTH] = input(call, TOTAL);
    operands[COSINES] = optional_input(call, SPARSE_COSINES);
    operands[SINES] = optional_input(call, SPARSE_SINES);
    operands[SCORE_BIAS] = block_bias(call, counts);
    Call dense = call_of(call, "com.microsoft.GroupQueryAttention", 1,
                         (Tensors){operands, COUNT_OF(operands)});
    dense.outputs = call->outputs;
    return dense.row->build(&dense);
}

const Operator sparse_attention_operators[] = {
    {"com.microsoft.SparseAttention", build_sparse_attention, .note = "as slow as dense attention"},
    {0},
};
