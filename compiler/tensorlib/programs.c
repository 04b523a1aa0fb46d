#include "compiler/tensorlib/programs.h"

// The mask is cut into blocks. A scan over their counts tells each where its positions go.
Tensor *true_positions(Tensor *mask) {
    enum { BLOCK = 64 };
    Expr *total = element_count(mask->shape);
    // Old exporters spell a range as the positions in a tensor of ones.
    if (is_true(element_at(mask, index_over(mask->shape))))
        return map(DIMS(total), axis_variable(0, total));
    Tensor *flat = fresh_copy(reshape(mask, DIMS(total)));
    // An empty block comes last, so that the scan also gives the count of all.
    Expr *blocks = ceil_divide(total, integer(BLOCK));
    Dims bounds = DIMS(plus(blocks, 1));
    Dims block = DIMS(integer(BLOCK));
    Expr *place = add(times(index_over(bounds).at[0], BLOCK), reduction_over(block).at[0]);
    Tensor *counts = reduce(OP_ADD, bounds, block,
                            cast(TYPE_I32, load_if(less(place, total), flat, DIMS(place))));
    Tensor *starts = scan(OP_ADD, cast_tensor(TYPE_I64, counts), integer(0), true, false);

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
