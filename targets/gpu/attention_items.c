// Attention's loops for work-items that share nothing, and the parts that work-groups use too. Each
// work-item keeps running sums for a few columns of one row. It adds keys to them, or the sums that
// the splits have stored. Without local memory, a row's scores are computed anew for each few
// columns.
#include "targets/gpu/attention.h"

Expr *used_splits(const Attention *attention) {
    return minimum(ceil_divide(attention->keys, integer(attention->block)),
                   integer(attention->splits));
}

AxisValues locate_rows(const Job *job, int rows, int columns, Expr **split) {
    const Attention *attention = job->tile->attention;
    // Neighbouring tasks read the same keys, so the rows and the columns vary fastest.
    int order[MAX_RANK] = {0};
    Dims counts = {0};
    for (int level = 0; level < 3; level++) {
        for (int axis = 0; axis < attention->shape.rank; axis++) {
            if (level != (axis == attention->column_axis ? 2 : axis == attention->row_axis))
                continue;
            order[counts.rank] = axis;
            int size = level == 2 ? columns : level ? rows : 1;
            dims_push(&counts, ceil_divide(attention->shape.at[axis], integer(size)));
        }
    }
    counts = dims_insert(counts, 0,
                         attention->role == ATTEND_PART ? used_splits(attention) : integer(1));
    count_tasks(job->kernel, element_count(counts));
    if (attention->role != ATTEND_COMBINE)
        job->kernel->flops += 2 * typical_count(attention->shape) / attention->columns *
                              (double)typical_value(attention->keys) * attention->depth;
    Dims digits = unflatten_index(job->kernel->task, counts);
    *split = let_index(job->code, "split", digits.at[0], counts.at[0]);
    AxisValues at = {0};
    for (int i = 1; i < counts.rank; i++) {
        int axis = order[i - 1];
        at.at[axis] = times(let_index(job->code, "block", digits.at[i], counts.at[i]),
                            axis == attention->column_axis ? columns
                            : axis == attention->row_axis  ? rows
                                                           : 1);
    }
    return at;
}

Expr *formula_at(const Job *job, Expr *formula, const AxisValues *at) {
    return substitute(rewrite(job->flattener, formula), at);
}

Expr *shift_for(const Job *job, Expr *largest) {
    return let(job->code, "shift",
               choose(equal(largest, lowest(TYPE_F32)), like(largest, 0), largest));
}

static Expr *partial_at(const Job *job, AxisValues at, Expr *column, Expr *split) {
    const Attention *attention = job->tile->attention;
    at.at[attention->column_axis] = column;
    at.at[attention->shape.rank] = split;
    return formula_at(job, load(attention->partial, index_over(attention->partial->shape)), &at);
}

void finish_attention(const Job *job, AxisValues at, Expr *split, Expr *largest, Expr *weight_sum,
                      Expr *weighted_sum) {
    const Attention *attention = job->tile->attention;
    Code *code = job->code;
    if (attention->role == ATTEND_PART) {
        Expr *column = at.at[attention->column_axis];
        assign(code, partial_at(job, at, column, split), weighted_sum);
        begin_when(code, equal(column, integer(0)));
        assign(code, partial_at(job, at, integer(attention->columns), split), largest);
        assign(code, partial_at(job, at, integer(attention->columns + 1), split), weight_sum);
        end(code);
        return;
    }
    Expr *result = formula_at(job, attention->result, &at);
    result = replace(result, attention->largest, let(code, "largest", largest));
    result = replace(result, attention->weight_sum, let(code, "weight_sum", weight_sum));
    result = replace(result, attention->weighted_sum, let(code, "total", weighted_sum));
    assign(code, substitute(job->destination, &at), result);
}

// The sums over some keys, each weighed by exp(score - largest).
typedef struct {
    Expr *largest, *weight_sum;
    Expr *weighted[COLUMNS_OF_LONE_ITEM];
    int columns;
} Sums;

static Sums new_sums(Code *code, int columns) {
    Sums sums = {mutable(code, "largest", lowest(TYPE_F32)), .columns = columns};
    sums.weight_sum = mutable(code, "weight_sum", number(TYPE_F32, 0));
    for (int c = 0; c < columns; c++)
        sums.weighted[c] = mutable(code, "sum", number(TYPE_F32, 0));
    return sums;
}

static void merge(const Job *job, const Sums *sums, const Sums *more) {
    Code *code = job->code;
    Expr *other = let(code, "score", more->largest);
    Expr *largest = let(code, "largest", maximum(sums->largest, other));
    Expr *shift = shift_for(job, largest);
    Expr *kept = let(code, "kept", unary(OP_EXP, sub(sums->largest, shift)));
    Expr *added = let(code, "added", unary(OP_EXP, sub(other, shift)));
    assign(code, sums->largest, largest);
    assign(code, sums->weight_sum,
           multiply_add(more->weight_sum, added, mul(sums->weight_sum, kept)));
    for (int c = 0; c < sums->columns; c++)
        assign(code, sums->weighted[c],
               multiply_add(more->weighted[c], added, mul(sums->weighted[c], kept)));
}

static void emit_combination(const Job *job) {
    const Attention *attention = job->tile->attention;
    Expr *split;
    AxisValues at = locate_rows(job, 1, 1, &split);
    Sums sums = new_sums(job->code, 1);
    Expr *other = begin_for(job->code, "split", integer(0), used_splits(attention));
    merge(job, &sums,
          &(Sums){partial_at(job, at, integer(attention->columns), other),
                  partial_at(job, at, integer(attention->columns + 1), other),
                  {partial_at(job, at, at.at[attention->column_axis], other)}});
    end(job->code);
    finish_attention(job, at, split, sums.largest, sums.weight_sum, sums.weighted[0]);
}

// The sums of one key alone. Columns past the end repeat the last.
static Sums sums_of_key(const Job *job, AxisValues at, int columns) {
    const Attention *attention = job->tile->attention;
    Expr *product = mutable(job->code, "product", number(TYPE_F32, 0));
    at.at[DEPTH_AXIS] = begin_for(job->code, "d", integer(0), integer(attention->depth));
    assign(job->code, product,
           multiply_add(formula_at(job, attention->query, &at),
                        formula_at(job, attention->key, &at), product));
    end(job->code);
    Sums sums = {replace(formula_at(job, attention->score, &at), accumulator(TYPE_F32), product),
                 number(TYPE_F32, 1)};
    Expr *first = at.at[attention->column_axis];
    for (int c = 0; c < columns; c++) {
        at.at[attention->column_axis] = minimum(plus(first, c), integer(attention->columns - 1));
        sums.weighted[c] = formula_at(job, attention->value, &at);
    }
    return sums;
}

// Each block of keys has sums of its own, which keeps the rounding errors of long rows small.
void emit_lone_attention(const Job *job) {
    const Attention *attention = job->tile->attention;
    Code *code = job->code;
    if (attention->role == ATTEND_COMBINE) {
        emit_combination(job);
        return;
    }
    int columns = MIN(attention->columns, COLUMNS_OF_LONE_ITEM);
    Expr *split;
    AxisValues at = locate_rows(job, 1, columns, &split);
    Sums sums = new_sums(code, columns);
    Expr *first = begin_steps(code, "first", times(split, attention->block), attention->keys,
                              (int64_t)attention->block * attention->splits);
    Sums of_block = new_sums(code, columns);
    at.at[KEY_AXIS] =
        begin_for(code, "key", first, minimum(plus(first, attention->block), attention->keys));
    Sums of_key = sums_of_key(job, at, columns);
    merge(job, &of_block, &of_key);
    end(code);
    merge(job, &sums, &of_block);
    end(code);
    Expr *column = at.at[attention->column_axis];
    for (int c = 0; c < columns; c++) {
        at.at[attention->column_axis] = plus(column, c);
        begin_when(code, less(plus(column, c), integer(attention->columns)));
        finish_attention(job, at, split, sums.largest, sums.weight_sum, sums.weighted[c]);
        end(code);
    }
}
