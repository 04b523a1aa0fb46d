// Scan, sort, compaction and scatter: the building blocks whose steps depend on one another.
#include "compiler/tensorlib/programs.h"
#include "compiler/tensorlib/heap.h"

// As a reduction, the work is quadratic, but the result can be folded and seen through.
static Tensor *scan_by_reduction(Op combine, Tensor *x, int axis, bool exclusive, bool reverse) {
    Dims i = index_over(x->shape);
    Dims extents = DIMS(x->shape.at[axis]);
    Expr *other = reduction_over(extents).at[0];
    Expr *ahead = reverse ? sub(other, i.at[axis]) : sub(i.at[axis], other);
    return reduce(combine, x->shape, extents,
                  choose(at_most(integer(exclusive), ahead), load(x, dims_with(i, axis, other)),
                         identity_of(combine, x->type)));
}

// The error of this many additions stays well within the promised accuracy.
enum { SCAN_BLOCK = 2048 };

// Moves a block's total into `earlier`. What that sum rounds off begins the next block's total, as
// in Kahan's summation.
static void carry_block(Code *code, Expr *earlier, Expr *total) {
    Expr *sum = let(code, "sum", add(earlier, total));
    Expr *is_finite = less(unary(OP_ABS, sum), highest(sum->type));
    assign(code, total, choose(is_finite, add(sub(earlier, sum), total), like(sum, 0)));
    assign(code, earlier, sum);
}

Tensor *scan(Op combine, Tensor *x, Expr *axis, bool exclusive, bool reverse) {
    enum { MOST_FOLDED_STEPS = 1 << 24 };
    if (is_constant(axis) && x->is_constant &&
        typical_count(dims_insert(x->shape, 0, x->shape.at[axis->lo])) <= MOST_FOLDED_STEPS)
        return scan_by_reduction(combine, x, (int)axis->lo, exclusive, reverse);
    Dims lines = x->shape;
    Expr *length = integer(0);
    for (int a = 0; a < lines.rank; a++) {
        Expr *is_scanned = equal(axis, integer(a));
        length = choose(is_scanned, x->shape.at[a], length);
        lines.at[a] = as_extent(choose(is_scanned, integer(1), x->shape.at[a]),
                                maximum(x->shape.at[a], integer(1)));
    }
    Program *program = begin_program(lines);
    Code *code = &program->code;
    Tensor *result = program_result(program, x->type, x->shape);
    Expr *total = mutable(code, "total", identity_of(combine, type_carrier(x->type)));
    // One running float32 total drifts, so a long line is summed in blocks, on top of `earlier`.
    bool has_blocks = combine == OP_ADD && total->type == TYPE_F32 && length->hi > SCAN_BLOCK;
    Expr *earlier = has_blocks ? mutable(code, "earlier", like(total, 0)) : NULL;
    Expr *first =
        has_blocks ? begin_steps(code, "first", integer(0), length, SCAN_BLOCK) : integer(0);
    Expr *step = begin_for(code, "step", first,
                           has_blocks ? minimum(plus(first, SCAN_BLOCK), length) : length);
    Expr *position = reverse ? sub(plus(length, -1), step) : step;
    Dims at = index_over(lines);
    for (int a = 0; a < at.rank; a++)
        at.at[a] = choose(equal(axis, integer(a)), position, at.at[a]);
    Expr *next = let(code, "next", binary(combine, total, cast(total->type, load(x, at))));
    Expr *value = exclusive ? total : next;
    store(code, result, at, cast(x->type, has_blocks ? add(earlier, value) : value));
    assign(code, total, next);
    end(code);
    if (has_blocks) {
        carry_block(code, earlier, total);
        end(code);
    }
    end_program(program);
    return result;
}

// The heap holds the best items so far with the worst on top, so most others cost one comparison.
Tensor *first_in_order(Tensor *keys, Expr *count, bool descending) {
    Dims rows = dims_slice(keys->shape, 0, keys->shape.rank - 2);
    Program *program = begin_program(rows);
    Code *code = &program->code;
    Heap heap = {.code = code,
                 .row = index_over(rows),
                 .keys = keys,
                 .slots = program_result(program, TYPE_I64, dims_join(rows, DIMS(count))),
                 .descending = descending,
                 .last_on_top = true};
    Expr *item = begin_for(code, "item", integer(0), count);
    assign(code, heap_slot(&heap, item), item);
    end(code);
    heap_arrange(&heap, count);

    Expr *stop = choose(less(integer(0), count), keys->shape.at[rows.rank], count);
    heap_offer(&heap, begin_for(code, "item", count, stop), count);
    end(code);

    heap_take(&heap, sub(count, begin_for(code, "taken", integer(0), count)));
    end(code);
    end_program(program);
    return heap.slots;
}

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
    Dims parallel = updates->shape;
    for (int axis = 0; axis < parallel.rank; axis++)
        if (is_true(in_turn.has[axis]))
            parallel.at[axis] = integer(1);
    Program *program = begin_program(parallel);
    Code *code = &program->code;
    Tensor *result = program_result_from(program, initial);
    Dims at = index_over(parallel);
    for (int axis = 0; axis < at.rank; axis++)
        if (is_true(in_turn.has[axis]))
            at.at[axis] = begin_for(code, "at", integer(0), updates->shape.at[axis]);
    Expr *place = substitute_index(load(result, target), at);
    Expr *update = load(updates, at);
    if (update->type != place->type)
        fail("the updates are %s, but the data is %s", type_name(update->type),
             type_name(place->type));
    assign(code, place, combine == REPLACE ? update : binary(combine, place, update));
    for (int axis = 0; axis < in_turn.count; axis++)
        end(code);
    end_program(program);
    return result;
}
