#include "compiler/tensorlib/programs.h"

enum { BLOCK = 64 };

// An empty block comes last, so that a scan of the counts ends with that of all.
static Tensor *count_in_blocks(Tensor *flat, Expr *blocks) {
    Dims shape = DIMS(plus(blocks, 1));
    Program *program = begin_program(shape);
    Code *code = &program->code;
    Tensor *counts = program_result(program, TYPE_I64, shape);
    Expr *first = times(index_over(shape).at[0], BLOCK);
    Expr *left = let(code, "left", sub(flat->shape.at[0], first));
    Expr *count = mutable(code, "count", number(TYPE_U8, 0));
    // A C compiler makes vectors of a loop whose length it knows.
    for (int is_whole = 1; is_whole >= 0; is_whole--) {
        begin_when(code, is_whole ? at_most(integer(BLOCK), left) : less(left, integer(BLOCK)));
        Expr *at = begin_for(code, "at", integer(0), is_whole ? integer(BLOCK) : left);
        assign(code, count, add(count, cast(TYPE_U8, load(flat, DIMS(add(first, at))))));
        end(code);
        end(code);
    }
    store(code, counts, index_over(shape), cast(TYPE_I64, count));
    end_program(program);
    return counts;
}

// The mask is cut into blocks. A scan over their counts tells each where its positions go.
Tensor *true_positions(Tensor *mask) {
    Expr *total = element_count(mask->shape);
    // Old exporters spell a range as the positions in a tensor of ones.
    if (is_true(element_at(mask, index_over(mask->shape))))
        return map(DIMS(total), axis_variable(0, total));
    // A computed mask is stored as bytes, in the order in which it is read.
    Tensor *flat =
        reshape(mask->producer ? fresh_copy(cast_tensor(TYPE_U8, mask)) : mask, DIMS(total));
    Expr *blocks = ceil_divide(total, integer(BLOCK));
    Tensor *starts = scan(OP_ADD, count_in_blocks(flat, blocks), integer(0), true, false);

    Program *program = begin_program(DIMS(blocks));
    Code *code = &program->code;
    Tensor *positions = program_result(program, TYPE_I64, DIMS(total));
    Expr *own = axis_variable(0, blocks);
    Expr *found = mutable(code, "found", load(starts, DIMS(own)));
    Expr *stop = let(code, "stop", load(starts, DIMS(plus(own, 1))));
    Expr *at = mutable(code, "at", times(own, BLOCK));
    begin_while(code, less(found, stop));
    // A position that is not wanted is overwritten by the next, which spares a branch.
    store(code, positions, DIMS(found), at);
    assign(code, found, add(found, cast(TYPE_I64, load(flat, DIMS(at)))));
    assign(code, at, plus(at, 1));
    end(code);
    end_program(program);
    return slice_axis(positions, 0, integer(0), as_extent(load(starts, DIMS(blocks)), total));
}

Tensor *scatter(Op combine, Tensor *initial, Dims target, Tensor *updates, AxisSet in_turn) {
    unsigned ordered_axes = 0;
    for (int axis = 0; axis < updates->shape.rank; axis++)
        ordered_axes |= (unsigned)is_true(in_turn.has[axis]) << axis;
    return scatter_updates(combine, initial, target, updates, ordered_axes);
}
