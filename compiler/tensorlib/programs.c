#include "compiler/tensorlib/programs.h"

Tensor *true_positions(Tensor *mask) {
    Dims all = DIMS(element_count(mask->shape));
    // Old exporters spell a range as the positions in a tensor of ones.
    if (is_true(element_at(mask, index_over(mask->shape))))
        return map(all, index_over(all).at[0]);
    Program *program = begin_program(NO_DIMS);
    Code *code = &program->code;
    Tensor *positions = program_result(program, TYPE_I64, all);
    Tensor *total = program_result(program, TYPE_I64, NO_DIMS);
    Expr *found = mutable(code, "found", integer(0));
    Dims at = mask->shape;
    for (int axis = 0; axis < at.rank; axis++)
        at.at[axis] = begin_for(code, "at", integer(0), mask->shape.at[axis]);
    // A position that is not wanted is overwritten by the next, which spares a branch.
    store(code, positions, DIMS(found), flatten_index(at, mask->shape));
    assign(code, found, add(found, cast(TYPE_I64, load(mask, at))));
    for (int axis = 0; axis < at.rank; axis++)
        end(code);
    store(code, total, NO_DIMS, found);
    end_program(program);
    return slice_axis(positions, 0, integer(0), as_extent(element(total), all.at[0]));
}

Tensor *scatter(Op combine, Tensor *initial, Dims target, Tensor *updates, AxisSet in_turn) {
    unsigned ordered_axes = 0;
    for (int axis = 0; axis < updates->shape.rank; axis++)
        ordered_axes |= (unsigned)is_true(in_turn.has[axis]) << axis;
    return scatter_updates(combine, initial, target, updates, ordered_axes);
}
