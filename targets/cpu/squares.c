// A map that reads across its vectors transposes what it reads, one square of vectors at a time.
#include "targets/cpu/lines.h"

enum { MOST_SQUARES = 4 }; // of a formula's loads are transposed, so that the stack stays small

typedef struct {
    const Line *line;
    int row_axis, column_axis;
    Range rows;
    Exprs across; // the loads that are transposed
    Expr *row, *column;
    bool is_whole, is_unrolled;
} Square;

bool is_read_across(Expr *access, Expr *offset, int row_axis, int vector_axis) {
    return access->type != TYPE_BOOL && has_vectors(access->type) &&
           has_step(offset, row_axis, 1) && uses_axis(offset, vector_axis) &&
           !has_step(offset, vector_axis, 1);
}

static Expr *begin_side(const Square *square, Expr *length) {
    return begin_hinted(square->line->job->code, square->is_unrolled ? "UNROLLED" : NULL, "j",
                        integer(0), length);
}

static Expr *lanes_in(const Square *square, Expr *start, Range range) {
    const Job *job = square->line->job;
    bool is_whole = square->is_whole || end_of_whole_steps(range, job->tile->lanes) == range.stop;
    return lanes_from(job, start, is_whole ? NULL : range.stop);
}

// Returns the load's values, with one vector for each row. Past the end of the line, it repeats the
// last column.
static Tensor *transposed(const Square *square, Expr *access, Expr *rows) {
    const Job *job = square->line->job;
    int64_t lanes = job->tile->lanes;
    Tensor *array = local_array(job->code, "square", word_type(access->type), lanes * lanes);
    Expr *step = begin_side(square, integer(lanes));
    Expr *column = add(square->column, step);
    AxisValues at = {0};
    at.at[square->row_axis] = rows;
    at.at[square->column_axis] =
        square->is_whole ? column : minimum(column, plus(square->line->range.stop, -1));
    assign(job->code, vector_in(job, array, step), cast(array->type, substitute(access, &at)));
    end(job->code);
    call_on(job->code, square->is_unrolled ? "TRANSPOSE" : "TRANSPOSE_IN_MEMORY", array);
    return array;
}

static void emit_square(const Square *square) {
    const Line *line = square->line;
    const Job *job = line->job;
    Expr *lanes = integer(job->tile->lanes);
    Expr *rows = lanes_in(square, square->row, square->rows);
    AxisValues at = {0};
    at.at[square->column_axis] = lanes_in(square, square->column, line->range);
    Tensors arrays = {0};
    FOR_EACH (part, square->across)
        PUSH(arrays, transposed(square, part, rows));
    Expr *step = begin_side(
        square, square->is_whole ? lanes : minimum(sub(square->rows.stop, square->row), lanes));
    Expr *value = line->value;
    FOR_EACH (part, square->across)
        value = replace(value, part, cast(part->type, vector_in(job, arrays.at[part_index], step)));
    at.at[square->row_axis] = add(square->row, step);
    assign(job->code, substitute(line->destination, &at), substitute(value, &at));
    end(job->code);
}

// Whether a whole vector lies between `start` and the end of the range.
static Expr *has_room(Expr *start, Range range, int lanes) {
    return end_of_whole_steps(range, lanes) == range.stop ? boolean(true)
                                                          : at_most(plus(start, lanes), range.stop);
}

// A short formula is written twice, so that whole squares stay in registers.
static void emit_any_square(Square square) {
    enum { SHORT_FORMULA = 12 };
    const Job *job = square.line->job;
    int lanes = job->tile->lanes;
    Expr *is_whole = both(has_room(square.row, square.rows, lanes),
                          has_room(square.column, square.line->range, lanes));
    if (job->value->work_depth > SHORT_FORMULA || square.across.count > 1) {
        square.is_whole = is_true(is_whole);
        emit_square(&square);
        return;
    }
    for (int whole = 1; whole >= 0; whole--) {
        square.is_whole = square.is_unrolled = whole;
        begin_when(job->code, whole ? is_whole : invert(is_whole));
        emit_square(&square);
        end(job->code);
    }
}

// The rows of one pass cover a cache line of what is read. Lines that lie a power of two apart
// would not stay in the cache for a second pass.
void emit_transposed_lines(const Line *line, int row_axis, Range rows) {
    enum { ROWS_OF_A_PASS = 16 };
    const Job *job = line->job;
    int lanes = job->tile->lanes;
    Square square = {line, row_axis, job->tile->vector_axis, rows};
    Exprs loads = parts_of(line->value, OP_LOAD);
    FOR_EACH (part, loads)
        if (is_read_across(part, part->args[0], row_axis, square.column_axis) &&
            square.across.count < MOST_SQUARES)
            PUSH(square.across, part);
    Expr *first = begin_steps(job->code, "x", rows.start, rows.stop, ROWS_OF_A_PASS);
    square.column = begin_steps(job->code, "c", line->range.start, line->range.stop, lanes);
    square.row =
        begin_steps(job->code, "r", first, minimum(plus(first, ROWS_OF_A_PASS), rows.stop), lanes);
    emit_any_square(square);
    end_loops(job, 3);
}
