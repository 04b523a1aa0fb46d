// A long scan with few lines is cut into blocks. A reduction finds the total of each block but the
// last, a shorter scan adds those up, and then each block is scanned from the total before it.
#include "compiler/passes/steps/steps.h"

typedef struct {
    ScanNode node;
    Type type; // of the totals
    Expr *length;
    Expr *block, *blocks; // the length of one, and their number
    Tensor *seeds;        // [blocks - 1, lines...]: the total up to the end of each; NULL for one
} Scan;

// The element that is a line's `step`th to be taken.
static Dims place_of(const Scan *scan, Dims line, Expr *step) {
    Expr *position = scan->node.reverse ? sub(plus(scan->length, -1), step) : step;
    for (int axis = 0; axis < line.rank; axis++)
        line.at[axis] = choose(equal(scan->node.axis, integer(axis)), position, line.at[axis]);
    return line;
}

static Expr *term_at(const Scan *scan, Dims place) {
    return cast(scan->type, substitute_index(scan->node.term, place));
}

static Expr *seed_of(const Scan *scan, Expr *block, Dims line) {
    Expr *identity = identity_of(scan->node.combine, scan->type);
    if (!scan->seeds)
        return identity;
    Expr *before = load(scan->seeds, dims_insert(line, 0, plus(block, -1)));
    return choose_guarded(less(integer(0), block), before, identity);
}

// Where one task keeps its totals: in variables, or in arrays with a place for each column.
typedef struct {
    Tensor *array;
    Expr *variable;
} Totals;

static Totals new_totals(Code *code, const char *name, Type type, Columns columns) {
    return columns.size > 1 ? (Totals){local_array(code, name, type, columns.size), NULL}
                            : (Totals){NULL, mutable(code, name, number(type, 0))};
}

static Expr *total_at(Totals totals, Expr *place) {
    return totals.array ? load(totals.array, DIMS(place)) : totals.variable;
}

// Along an outer axis, a thread keeps a row of totals, and so reads its data in order.
static Columns scanned_columns(const Scan *scan, Grain grain, int axis) {
    enum { COLUMNS = 512, FEWEST = 2 }; // their totals stay in L1, and a row is some cache lines
    Expr *width = scan->node.lines.at[axis];
    grain.has_long_tasks &= is_constant(scan->node.axis) && scan->node.axis->lo < axis &&
                            typical_value(width) >= FEWEST;
    int size = (int)MIN(COLUMNS, round_up(MIN(width->hi, COLUMNS), grain.lanes));
    return columns_of(grain, width, size, has_vectors(scan->type));
}

static void scan_blocks(const Scan *scan, Grain grain, Tensor *result) {
    int inner = MAX(innermost_axis(result), 0);
    Columns columns = scanned_columns(scan, grain, inner);
    Dims tasks = dims_with(scan->node.lines, inner, column_tasks(columns));
    Program *program = begin_program(scan->seeds ? dims_insert(tasks, 0, scan->blocks) : tasks);
    Code *code = &program->code;
    Tensor *output = take_result(program, result);
    Dims index = index_over(program->node->program.extents);
    Expr *block = scan->seeds ? index.at[0] : integer(0);
    Dims task = dims_from(index, index.rank - tasks.rank);
    Op combine = scan->node.combine;
    bool is_long = combine == OP_ADD && scan->type == TYPE_F32 && scan->block->hi > LONG_SUM;
    Totals totals = new_totals(code, "total", scan->type, columns);
    Totals carried = is_long ? new_totals(code, "carried", scan->type, columns) : totals;

    Expr *place;
    Dims line = dims_with(task, inner, begin_columns(code, columns, task.at[inner], &place));
    if (is_long)
        assign(code, total_at(totals, place), number(TYPE_F32, 0));
    assign(code, total_at(carried, place), seed_of(scan, block, line));
    end(code);

    Expr *first = let(code, "first", mul(block, scan->block));
    Expr *stop = let(code, "stop", minimum(add(first, scan->block), scan->length));
    if (is_long) {
        first = begin_steps(code, "chunk", first, stop, SUM_CHUNK);
        stop = minimum(plus(first, SUM_CHUNK), stop);
    }
    Expr *step = begin_for(code, "step", first, stop);
    line.at[inner] = begin_columns(code, columns, task.at[inner], &place);
    Dims at = place_of(scan, line, step);
    Expr *total = let(code, "before", total_at(totals, place));
    Expr *next = let(code, "next", binary(combine, total, term_at(scan, at)));
    Expr *value = scan->node.exclusive ? total : next;
    value = is_long ? let(code, "value", add(total_at(carried, place), value)) : value;
    store(code, output, at, cast(result->type, value));
    assign(code, total_at(totals, place), next);
    end(code);
    end(code);
    if (is_long) {
        begin_columns(code, columns, task.at[inner], &place);
        add_with_carry(code, total_at(carried, place), total_at(totals, place),
                       total_at(totals, place));
        end(code);
        end(code);
    }
    end_program(program);
}

static void scan_into(const Node *origin, ScanNode node, Grain grain, Tensor *result);

static Tensor *find_seeds(const Node *origin, const Scan *scan, Grain grain, Expr *most) {
    enum { FAN_IN = 256 }; // so that the scans of scans end after two
    Dims shape = dims_insert(scan->node.lines, 0, host_size(plus(scan->blocks, -1), most));
    Dims i = index_over(shape);
    Expr *step = add(mul(i.at[0], scan->block), reduction_over(DIMS(scan->block)).at[0]);
    label_part(origin, "totals");
    Tensor *totals = reduce(scan->node.combine, shape, DIMS(scan->block),
                            term_at(scan, place_of(scan, dims_from(i, 1), step)));
    Tensor *seeds = add_result(new_node(NODE_SCAN), scan->type, shape);
    ScanNode node = {element(totals), integer(0), dims_with(shape, 0, integer(1)),
                     scan->node.combine};
    grain.tasks /= FAN_IN;
    scan_into(origin, node, grain, seeds);
    return seeds;
}

static void scan_into(const Node *origin, ScanNode node, Grain grain, Tensor *result) {
    Scan scan = {node, type_carrier(result->type), integer(0), .blocks = integer(1)};
    Expr *longest = integer(0);
    for (int axis = 0; axis < result->shape.rank; axis++) {
        scan.length = choose(equal(node.axis, integer(axis)), result->shape.at[axis], scan.length);
        longest = maximum(longest, result->shape.at[axis]);
    }
    scan.block = scan.length =
        is_constant(node.axis) ? scan.length : host_size(scan.length, longest);
    // The product of a block may overflow where the running product, once it is zero, does not.
    bool keeps_order = node.combine == OP_MUL && is_float(scan.type);
    if (!is_short(grain, scan.length) && !keeps_order && result->shape.rank < MAX_RANK) {
        int inner = MAX(innermost_axis(result), 0);
        Dims tasks =
            dims_with(node.lines, inner, column_tasks(scanned_columns(&scan, grain, inner)));
        Expr *block = block_length(grain, scan.length, element_count(tasks), integer(grain.steps));
        Expr *most = minimum(divide(scan.length, integer(grain.steps)), integer(grain.tasks));
        scan.blocks = maximum(ceil_divide(scan.length, block), integer(1));
        if (!is_value(scan.blocks, 1)) {
            scan.block = block;
            scan.seeds = find_seeds(origin, &scan, grain, most);
        }
    }
    label_part(origin, result == result_of(origin) ? NULL : "seeds");
    scan_blocks(&scan, grain, result);
}

void lower_scan(Node *node, Grain grain) {
    scan_into(node, node->scan, grain, result_of(node));
}
