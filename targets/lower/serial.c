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

static bool needs_carry(const Node *node, const Expr *length) {
    return node->scan.combine == OP_ADD && type_carrier(result_of(node)->type) == TYPE_F32 &&
           length->hi > LONG_SUM;
}

// Opens the loop along the axis, inside one over chunks if asked to. Returns the position.
static Expr *begin_scan(Code *code, const ScanNode *scan, Expr *length, bool has_chunks) {
    Expr *first =
        has_chunks ? begin_steps(code, "chunk", integer(0), length, SUM_CHUNK) : integer(0);
    Expr *step = begin_for(code, "step", first,
                           has_chunks ? minimum(plus(first, SUM_CHUNK), length) : length);
    return scan->reverse ? sub(plus(length, -1), step) : step;
}

static ProgramNode scan_program(const Node *node) {
    const ScanNode *scan = &node->scan;
    Tensor *result = writable_result(node);
    Code code = {0};
    Expr *length = integer(0);
    for (int a = 0; a < result->shape.rank; a++)
        length = choose(equal(scan->axis, integer(a)), result->shape.at[a], length);
    Type type = type_carrier(result->type);
    bool is_long = needs_carry(node, length);
    Expr *carried = is_long ? mutable(&code, "carried", number(type, 0)) : NULL;
    Expr *total = mutable(&code, "total", identity_of(scan->combine, type));
    Expr *position = begin_scan(&code, scan, length, is_long);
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

enum { SCAN_COLUMNS = 512 }; // of one task: their totals stay in L1, and a row is some cache lines

// Whether whole rows can be added at once. Where every line is a task, neighbours read them
// together.
static bool scans_rows(const Node *node, const Machine *machine) {
    const Tensor *result = result_of(node);
    int columns = innermost_axis(result);
    return machine->lanes > 1 && machine->most_program_tasks && result->type == TYPE_F32 &&
           is_constant(node->scan.axis) && node->scan.axis->lo < columns &&
           typical_value(result->shape.at[columns]) >= machine->lanes;
}

// A scan along an outer axis keeps a row of totals, and so reads its data in order, as vectors.
static ProgramNode row_scan_program(const Node *node, int lanes) {
    const ScanNode *scan = &node->scan;
    Tensor *result = writable_result(node);
    int axis = (int)scan->axis->lo;
    int columns = innermost_axis(result_of(node));
    Expr *length = result->shape.at[axis];
    Expr *width = result->shape.at[columns];
    Dims tasks = dims_with(scan->lines, columns, ceil_divide(width, integer(SCAN_COLUMNS)));
    Dims at = index_over(tasks);
    Code code = {0};
    Expr *first = let(&code, "first", times(at.at[columns], SCAN_COLUMNS));
    Expr *count = let(&code, "columns", minimum(sub(width, first), integer(SCAN_COLUMNS)));
    bool is_long = needs_carry(node, length);
    Tensor *totals = local_array(&code, "totals", TYPE_F32, SCAN_COLUMNS);
    Tensor *carried = is_long ? local_array(&code, "carried", TYPE_F32, SCAN_COLUMNS) : NULL;
    Expr *lane = lane_variable(integer(lanes));
    Dims place = DIMS(add(begin_steps(&code, "c", integer(0), count, lanes), lane));
    store(&code, totals, place, identity_of(scan->combine, TYPE_F32));
    if (is_long)
        store(&code, carried, place, number(TYPE_F32, 0));
    end(&code);

    at.at[axis] = begin_scan(&code, scan, length, is_long);
    Expr *column = begin_steps(&code, "c", integer(0), count, lanes);
    Expr *present = let(&code, "count", clamp(sub(count, column), integer(0), integer(lanes)));
    at.at[columns] = add(add(first, column), lane_variable(present));
    place = DIMS(add(column, lane));
    Expr *total = let(&code, "total", load(totals, place));
    Expr *next = let(&code, "next", binary(scan->combine, total, substitute_index(scan->term, at)));
    Expr *value = scan->exclusive ? total : next;
    store(&code, result, at,
          is_long ? let(&code, "value", add(load(carried, place), value)) : value);
    store(&code, totals, place, next);
    end(&code);
    end(&code);
    if (is_long) {
        place = DIMS(begin_for(&code, "c", integer(0), count));
        carry_sum(&code, load(carried, place), load(totals, place));
        end(&code);
        end(&code);
    }
    return (ProgramNode){tasks, code.top};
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

ProgramNode serial_program(const Node *node, const Machine *machine) {
    switch (node->kind) {
    case NODE_SCAN:
        return scans_rows(node, machine) ? row_scan_program(node, machine->lanes)
                                         : scan_program(node);
    case NODE_SCATTER: return scatter_program(node);
    case NODE_SORT: return sort_program(node);
    default: return node->program;
    }
}
