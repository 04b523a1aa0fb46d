// Attention for a work-group, which takes a few rows through the keys, one block at a time. A block
// has as many keys as the group has work-items, and these play three parts in turn:
//
// 1. Each multiplies one key by all the queries, which lie in local memory.
// 2. A few for each row turn its products into weights, and keep its largest score and its sum.
// 3. Each adds one column of the values, for a slice of the keys, to its sums for all the rows.
#include "targets/gpu/attention.h"

#include "targets/gpu/work_group.h"

enum { LANES = 4, KEY_STEP = 16, MOST_TOTALS = 32 };

typedef struct {
    const Job *job;
    const Attention *attention;
    Code *code;
    AxisValues at; // the first row
    Expr *item;
    int size, rows, lanes, vectors; // the rows are so many vectors
    Tensor *shared;
    int64_t scores, reduced, rescales, queries; // where each lies in it

    Expr *row, *place; // in the second part: the work-item's row, and its place among the row's
    Expr *largest, *weight_sum;

    int width, slices, passes; // of the third part: columns side by side, and how often
    Expr *column, *slice;
    Expr *totals[MOST_TOTALS];
} Group;

int score_pitch(int rows) {
    return rows == 1 ? 1 : rows + BANK_PADDING;
}

// Keys that lie along their depth pass through the scores' place, KEY_STEP features at a time.
static int64_t score_floats(int rows, int group_size) {
    return (int64_t)group_size * MAX(score_pitch(rows), KEY_STEP + 1);
}

int64_t attention_local_floats(const Attention *attention, int rows, int group_size) {
    return score_floats(rows, group_size) + group_size + 2 * round_up(rows, LANES) +
           (int64_t)attention->depth * rows;
}

static Expr *element(const Group *group, int64_t start, Expr *offset) {
    return load(group->shared, DIMS(plus(offset, start)));
}

static Expr *rows_at(const Group *group, int64_t start, Expr *offset, int vector) {
    offset = plus(offset, (int64_t)vector * group->lanes);
    return element(group, start,
                   group->lanes > 1 ? add(offset, lane_variable(integer(LANES))) : offset);
}

static Expr *new_sum(const Group *group) {
    return (group->lanes > 1 ? mutable_vector : mutable)(group->code, "sum", number(TYPE_F32, 0));
}

// Rows and keys past the end repeat the last.
static AxisValues place_of(const Group *group, Expr *row, Expr *key) {
    AxisValues at = group->at;
    int axis = group->attention->row_axis;
    if (row && axis >= 0 && group->rows > 1)
        at.at[axis] = minimum(add(at.at[axis], row), plus(group->attention->shape.at[axis], -1));
    if (key)
        at.at[KEY_AXIS] =
            let_index(group->code, "key", minimum(key, plus(group->attention->keys, -1)),
                      group->attention->keys);
    return at;
}

static void stage_queries(const Group *group) {
    Expr *depth = integer(group->attention->depth);
    Expr *unit =
        begin_steps(group->code, "unit", group->item, times(depth, group->rows), group->size);
    AxisValues at = place_of(group, divide(unit, depth), NULL);
    at.at[DEPTH_AXIS] = modulo(unit, depth);
    assign(group->code,
           element(group, group->queries,
                   add(times(modulo(unit, depth), group->rows), divide(unit, depth))),
           formula_at(group->job, group->attention->query, &at));
    end(group->code);
    barrier(group->job);
}

static void multiply_feature(const Group *group, Expr **sums, Expr *key, Expr *feature) {
    key = let(group->code, "k", key);
    for (int v = 0; v < group->vectors; v++)
        assign(group->code, sums[v],
               multiply_add(key, rows_at(group, group->queries, times(feature, group->rows), v),
                            sums[v]));
}

// Neighbouring work-items fetch neighbouring features, and then each reads its own key's.
static void multiply_staged_keys(const Group *group, Expr **sums, Expr *first) {
    const Attention *attention = group->attention;
    Code *code = group->code;
    Expr *depth = integer(attention->depth);
    Expr *start = begin_steps(code, "start", integer(0), depth, KEY_STEP);
    Expr *key =
        add(divide(group->item, integer(KEY_STEP)),
            times(begin_for(code, "j", integer(0), integer(KEY_STEP)), group->size / KEY_STEP));
    Expr *feature = modulo(group->item, integer(KEY_STEP));
    AxisValues at = place_of(group, NULL, add(first, key));
    at.at[DEPTH_AXIS] = minimum(add(start, feature), plus(depth, -1));
    assign(code, element(group, group->scores, add(times(key, KEY_STEP + 1), feature)),
           formula_at(group->job, attention->key, &at));
    end(code);
    barrier(group->job);
    Expr *d = begin_for(code, "d", integer(0), minimum(sub(depth, start), integer(KEY_STEP)));
    multiply_feature(group, sums,
                     element(group, group->scores, add(times(group->item, KEY_STEP + 1), d)),
                     add(start, d));
    end(code);
    barrier(group->job);
    end(code);
}

static void multiply_keys(const Group *group, Expr *first) {
    const Attention *attention = group->attention;
    Expr *sums[MOST_TOTALS] = {0};
    for (int v = 0; v < group->vectors; v++)
        sums[v] = new_sum(group);
    // In a cache's panels, a key's features lie CACHE_PANEL apart.
    if (least_stride(attention->key, DEPTH_AXIS, integer(attention->depth)) < LANES) {
        multiply_staged_keys(group, sums, first);
    } else {
        AxisValues at = place_of(group, NULL, add(first, group->item));
        at.at[DEPTH_AXIS] = begin_for(group->code, "d", integer(0), integer(attention->depth));
        multiply_feature(group, sums, formula_at(group->job, attention->key, &at),
                         at.at[DEPTH_AXIS]);
        end(group->code);
    }
    for (int v = 0; v < group->vectors; v++)
        assign(group->code,
               rows_at(group, group->scores, times(group->item, score_pitch(group->rows)), v),
               sums[v]);
    barrier(group->job);
}

// Opens the loop over a work-item's share of its row, and returns the key within the block.
static Expr *begin_share_of_row(const Group *group, Expr **score) {
    Expr *key =
        add(group->place, times(begin_for(group->code, "j", integer(0), integer(group->rows)),
                                group->size / group->rows));
    *score = element(group, group->scores, add(times(key, score_pitch(group->rows)), group->row));
    return key;
}

// Combines what the work-items of a row have.
static Expr *join_row(const Group *group, Op combine, Expr *own) {
    Code *code = group->code;
    int count = group->size / group->rows;
    assign(code, element(group, group->reduced, group->item), own);
    barrier(group->job);
    Expr *joined = mutable_vector(code, "joined", identity_of(combine, TYPE_F32));
    Expr *others = add(times(group->row, count),
                       times(begin_for(code, "s", integer(0), integer(count / LANES)), LANES));
    if (count > 4 * LANES)
        keep_rolled(code);
    assign(code, joined,
           binary(combine, joined,
                  element(group, group->reduced, add(others, lane_variable(integer(LANES))))));
    end(code);
    return let(code, "of_row", unary(lane_fold(combine), joined));
}

static void weigh_keys(const Group *group, Expr *first) {
    const Attention *attention = group->attention;
    Code *code = group->code;
    Expr *stored;
    Expr *own = mutable(code, "largest", group->largest);
    Expr *key = add(first, begin_share_of_row(group, &stored));
    AxisValues at = place_of(group, group->row, key);
    Expr *score =
        replace(formula_at(group->job, attention->score, &at), accumulator(TYPE_F32), stored);
    score = let(code, "score", choose(less(key, attention->keys), score, lowest(TYPE_F32)));
    assign(code, stored, score);
    assign(code, own, maximum(own, score));
    end(code);
    Expr *largest = join_row(group, OP_MAX, own);
    Expr *shift = shift_for(group->job, largest);
    Expr *kept = let(code, "kept", unary(OP_EXP, sub(group->largest, shift)));
    Expr *added = mutable(code, "added", number(TYPE_F32, 0));
    begin_share_of_row(group, &stored);
    Expr *weight = let(code, "weight", unary(OP_EXP, sub(stored, shift)));
    assign(code, stored, weight);
    assign(code, added, add(added, weight));
    end(code);
    assign(code, group->largest, largest);
    assign(code, group->weight_sum, multiply_add(group->weight_sum, kept, added));
    begin_when(code, equal(group->place, integer(0)));
    assign(code, element(group, group->rescales, group->row), kept);
    end(code);
    barrier(group->job);
}

static Expr *column_of_pass(const Group *group, Expr *column, int pass) {
    return plus(column, (int64_t)pass * group->width);
}

// A block has sums of its own, which keeps the rounding errors of long rows small.
static void add_values(const Group *group, Expr *first) {
    const Attention *attention = group->attention;
    Code *code = group->code;
    Expr *sums[MOST_TOTALS] = {0};
    for (int i = 0; i < group->passes * group->vectors; i++)
        sums[i] = new_sum(group);
    Expr *count = minimum(sub(attention->keys, first), integer(group->size));
    Expr *key = begin_steps(code, "k", group->slice, count, group->slices);
    AxisValues at = group->at;
    at.at[KEY_AXIS] = add(first, key);
    for (int pass = 0; pass < group->passes; pass++) {
        at.at[attention->column_axis] =
            minimum(column_of_pass(group, group->column, pass), integer(attention->columns - 1));
        Expr *value = let(code, "v", formula_at(group->job, attention->value, &at));
        for (int v = 0; v < group->vectors; v++) {
            Expr *sum = sums[pass * group->vectors + v];
            Expr *weights = rows_at(group, group->scores, times(key, score_pitch(group->rows)), v);
            assign(code, sum, multiply_add(value, weights, sum));
        }
    }
    end(code);
    for (int i = 0; i < group->passes * group->vectors; i++)
        assign(code, group->totals[i],
               multiply_add(group->totals[i],
                            rows_at(group, group->rescales, integer(0), i % group->vectors),
                            sums[i]));
    barrier(group->job);
}

// The slices leave their totals where the scores were, and each work-item finishes some elements.
static void finish_pass(const Group *group, int pass, Expr *split) {
    const Attention *attention = group->attention;
    Code *code = group->code;
    int pitch = score_pitch(group->rows);
    Expr *width = integer(group->width);
    for (int v = 0; v < group->vectors; v++)
        assign(code, rows_at(group, group->scores, times(group->item, pitch), v),
               group->totals[pass * group->vectors + v]);
    barrier(group->job);
    Expr *unit = begin_steps(code, "unit", group->item, times(width, group->rows), group->size);
    Expr *row = divide(unit, width);
    AxisValues at = group->at;
    Expr *column = at.at[attention->column_axis] = column_of_pass(group, modulo(unit, width), pass);
    Expr *exists = less(column, integer(attention->columns));
    if (group->rows > 1) {
        at.at[attention->row_axis] = add(at.at[attention->row_axis], row);
        exists = both(exists,
                      less(at.at[attention->row_axis], attention->shape.at[attention->row_axis]));
    }
    begin_when(code, exists);
    Expr *total = mutable(code, "total", number(TYPE_F32, 0));
    Expr *slice = begin_for(code, "s", integer(0), integer(group->slices));
    Expr *other = add(mul(slice, width), modulo(unit, width));
    assign(code, total, add(total, element(group, group->scores, add(times(other, pitch), row))));
    end(code);
    finish_attention(group->job, at, split, element(group, group->rescales, row),
                     element(group, group->rescales + round_up(group->rows, LANES), row), total);
    end_loops(group->job, 2);
    if (pass + 1 < group->passes)
        barrier(group->job);
}

static Group new_group(const Job *job) {
    const Attention *attention = job->tile->attention;
    int rows = job->tile->rows;
    int size = job->tile->group.size;
    Group group = {job,          attention,   job->code, .item = job->kernel->item,
                   .size = size, .rows = rows};
    group.lanes = rows > 1 ? LANES : 1;
    group.vectors = rows / group.lanes;
    group.shared = shared_array(job, TYPE_F32, attention_local_floats(attention, rows, size));
    group.reduced = score_floats(rows, size);
    group.rescales = group.reduced + size;
    group.queries = group.rescales + 2 * round_up(rows, LANES);
    group.width = MIN(attention->columns, size);
    group.slices = size / group.width;
    group.passes = (int)ceil_quotient(attention->columns, size);
    group.row = let(job->code, "row", divide(group.item, integer(size / rows)));
    group.place = let(job->code, "place", modulo(group.item, integer(size / rows)));
    group.column = let(job->code, "column", modulo(group.item, integer(group.width)));
    // Work-items past the last whole slice add up sums that nothing reads.
    group.slice = let(job->code, "slice", divide(group.item, integer(group.width)));
    return group;
}

void emit_shared_attention(const Job *job) {
    const Attention *attention = job->tile->attention;
    Code *code = job->code;
    Expr *split;
    AxisValues at = locate_rows(job, job->tile->rows, attention->columns, &split);
    Group group = new_group(job);
    group.at = at;
    stage_queries(&group);
    group.largest = mutable(code, "largest", lowest(TYPE_F32));
    group.weight_sum = mutable(code, "weight_sum", number(TYPE_F32, 0));
    for (int i = 0; i < group.passes * group.vectors; i++)
        group.totals[i] = new_sum(&group);
    Expr *first = begin_steps(code, "first", times(split, group.size), attention->keys,
                              (int64_t)group.size * attention->splits);
    multiply_keys(&group, first);
    weigh_keys(&group, first);
    add_values(&group, first);
    end(code);

    // The rows' largest scores and sums take the place of the factors that rescaled them.
    Expr *weight_sum = join_row(&group, OP_ADD, group.weight_sum);
    begin_when(code, equal(group.place, integer(0)));
    assign(code, element(&group, group.rescales, group.row), group.largest);
    assign(code, element(&group, group.rescales + round_up(group.rows, LANES), group.row),
           weight_sum);
    end(code);
    for (int pass = 0; pass < group.passes; pass++)
        finish_pass(&group, pass, split);
}
