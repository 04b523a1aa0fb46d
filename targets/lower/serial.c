#include "targets/lower/serial.h"

#include "compiler/tensorlib/heap.h"
#include "targets/lower/long_sums.h"

// The result, as a tensor whose elements change while the program runs.
static Tensor *writable_result(const Node *node) {
    Tensor *result = result_of(node);
    Tensor *writable = new_tensor(result->type, result->shape);
    writable->is_mutable = true;
    writable->whole = result;
    writable->origin = dims_filled(result->shape.rank, integer(0));
    return writable;
}

static ProgramNode scan_program(const Node *node) {
    const ScanNode *scan = &node->scan;
    Tensor *result = writable_result(node);
    Code code = {0};
    Expr *length = integer(0);
    for (int a = 0; a < result->shape.rank; a++)
        length = choose(equal(scan->axis, integer(a)), result->shape.at[a], length);
    Type type = type_carrier(result->type);
    bool is_long = scan->combine == OP_ADD && type == TYPE_F32 && length->hi > LONG_SUM;
    Expr *carried = is_long ? mutable(&code, "carried", number(type, 0)) : NULL;
    Expr *total = mutable(&code, "total", identity_of(scan->combine, type));
    Expr *first = is_long ? begin_steps(&code, "chunk", integer(0), length, SUM_CHUNK) : integer(0);
    Expr *step =
        begin_for(&code, "step", first, is_long ? minimum(plus(first, SUM_CHUNK), length) : length);
    Expr *position = scan->reverse ? sub(plus(length, -1), step) : step;
    Dims at = index_over(scan->lines);
    for (int a = 0; a < at.rank; a++)
        at.at[a] = choose(equal(scan->axis, integer(a)), position, at.at[a]);
    Expr *next = let(&code, "next",
                     binary(scan->combine, total, cast(type, substitute_index(scan->term, at))));
    Expr *value = scan->exclusive ? total : next;
    store(&code, result, at, cast(result->type, is_long ? add(carried, value) : value));
    assign(&code, total, next);
    end(&code);
    if (is_long) {
        carry_sum(&code, carried, total);
        end(&code);
    }
    return (ProgramNode){scan->lines, code.top};
}

static ProgramNode scatter_program(const Node *node) {
    const ScatterNode *scatter = &node->scatter;
    Dims parallel = scatter->extents;
    for (int axis = 0; axis < parallel.rank; axis++)
        if (scatter->ordered_axes >> axis & 1)
            parallel.at[axis] = integer(1);
    Code code = {0};
    Dims at = index_over(parallel);
    for (int axis = 0; axis < at.rank; axis++)
        if (scatter->ordered_axes >> axis & 1)
            at.at[axis] = begin_for(&code, "at", integer(0), scatter->extents.at[axis]);
    Expr *place = substitute_index(load(writable_result(node), scatter->target), at);
    Expr *update = substitute_index(scatter->update, at);
    assign(&code, place,
           scatter->combine == REPLACE ? update : binary(scatter->combine, place, update));
    while (code.open.count)
        end(&code);
    return (ProgramNode){parallel, code.top};
}

// The heap holds the best items so far with the worst on top, so most others cost one comparison.
static ProgramNode sort_program(const Node *node) {
    Dims shape = result_of(node)->shape;
    Dims rows = dims_slice(shape, 0, shape.rank - 1);
    Expr *count = shape.at[rows.rank];
    Code code = {0};
    Heap heap = {.code = &code,
                 .row = index_over(rows),
                 .key = node->sort.key,
                 .extents = node->sort.extents,
                 .slots = writable_result(node),
                 .descending = node->sort.descending,
                 .last_on_top = true};
    Expr *item = begin_for(&code, "item", integer(0), count);
    assign(&code, heap_slot(&heap, item), item);
    end(&code);
    heap_arrange(&heap, count);

    Expr *stop = choose(less(integer(0), count), heap.extents.at[0], count);
    heap_offer(&heap, begin_for(&code, "item", count, stop), count);
    end(&code);

    heap_take(&heap, sub(count, begin_for(&code, "taken", integer(0), count)));
    end(&code);
    return (ProgramNode){rows, code.top};
}

ProgramNode serial_program(const Node *node) {
    switch (node->kind) {
    case NODE_SCAN: return scan_program(node);
    case NODE_SCATTER: return scatter_program(node);
    case NODE_SORT: return sort_program(node);
    default: return node->program;
    }
}
