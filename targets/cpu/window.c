// Maps and windows: vectors run along the result's innermost axis. A window, such as a pool or a
// depthwise convolution, computes several neighbours at once, which share their loads.
#include "targets/cpu/lines.h"
#include "targets/cpu/padding.h"

typedef struct {
    Job job;
    int order[MAX_RANK], rank; // the loops that are left after merging
    AxisValues at;             // where the current tile starts
    int rows;                  // of the current tile
} Nest;

static int row_axis(const Job *job) {
    return job->tile->row_axes ? __builtin_ctz(job->tile->row_axes) : -1;
}

// ---- Maps

typedef struct {
    const AxisValues *first, *last;
    Expr *is_valid;
} Overhang;

static Expr *guard_if_moving(Expr *part, void *context) {
    const Overhang *overhang = context;
    if (part->op != OP_LOAD ||
        substitute(part, overhang->first) == substitute(part, overhang->last))
        return part;
    return load_if(both(load_guard(part), overhang->is_valid), part->tensor, load_index(part));
}

static int count_places(const Tile *tile) {
    int places = 1;
    for (int axis = 0; axis < MAX_RANK; axis++)
        places *= tile->granule[axis];
    return places;
}

// Whether the innermost loop is left to lines.c.
static bool has_lines(const Job *job) {
    return !job->term && (job->machine->lanes > 1 || has_scalar_lines(job)) &&
           !job->tile->is_whole_task && count_places(job->tile) == 1;
}

// Moves `at` to the given one of the tile's places, and returns whether that lies in the box.
static Expr *move_to_place(const Job *job, AxisValues *at, int place) {
    Expr *inside = boolean(true);
    for (int axis = result_of(job->node)->shape.rank - 1; axis >= 0; axis--) {
        int granule = job->tile->granule[axis];
        if (place % granule) {
            at->at[axis] = plus(at->at[axis], place % granule);
            bool is_ragged =
                !is_value(modulo(result_of(job->node)->shape.at[axis], integer(granule)), 0);
            inside = is_ragged
                         ? both(inside, less(at->at[axis], result_of(job->node)->shape.at[axis]))
                         : inside;
        }
        place /= granule;
    }
    return inside;
}

// The places of a tile are stored side by side, so that what they have in common is computed once.
// Those that hang over the edge skip their store, and the loads that only they would make.
static void emit_map(const Nest *nest) {
    const Job *job = &nest->job;
    int places = count_places(job->tile);
    AxisValues last = nest->at;
    Overhang overhang = {
        &nest->at, &last,
        new_variable((Variable){.kind = VARIABLE_FIXED, .type = TYPE_BOOL, .name = "valid"})};
    Expr *value = job->value;
    if (!is_true(move_to_place(job, &last, places - 1)))
        value = rewrite(&(Rewriter){guard_if_moving, &overhang, HAS_LOAD, {0}}, value);
    for (int place = 0; place < places; place++) {
        AxisValues at = nest->at;
        Expr *inside = move_to_place(job, &at, place);
        assign(job->code, guard_loads(inside, substitute(job->destination, &at)),
               replace(substitute(value, &at), overhang.is_valid, inside));
    }
}

// ---- Windows

enum { MOST_TAPS = 11 };

// Whether the innermost reduction axis is short enough to be unrolled.
static bool unrolls_last_tap(const Job *job) {
    enum { SIMPLE_DEPTH = 16 };
    Dims extents = job->node->extents;
    return extents.rank && is_constant(extents.at[extents.rank - 1]) &&
           extents.at[extents.rank - 1]->lo <= MOST_TAPS && job->term->work_depth <= SIMPLE_DEPTH;
}

static void finish_in_a_loop(const Job *job, AxisValues at, Expr *const *sums, int rows) {
    int64_t lanes = job->tile->lanes;
    Tensor *copy = local_array(job->code, "tile", job->term->type, rows * lanes);
    for (int r = 0; r < rows; r++)
        store(job->code, copy, DIMS(lanes_from(job, integer(r * lanes), NULL)), sums[r]);
    Expr *r = begin_for(job->code, "r", integer(0), integer(rows));
    at.at[row_axis(job)] = add(at.at[row_axis(job)], r);
    Expr *total = load(copy, DIMS(lanes_from(job, times(r, lanes), NULL)));
    finish(job, &at, let(job->code, "total", total));
    end(job->code);
}

static void emit_window(const Nest *nest, Expr *const *vectors, int vector_count) {
    enum { MOST_SUMS = 16 };
    const Job *job = &nest->job;
    int count = nest->rows * vector_count;
    int vector_axis = job->tile->vector_axis;
    AxisValues places[MOST_SUMS];
    Expr *sums[MOST_SUMS];
    for (int i = 0; i < count; i++) {
        places[i] = nest->at;
        if (row_axis(job) >= 0)
            places[i].at[row_axis(job)] = plus(nest->at.at[row_axis(job)], i / vector_count);
        if (vector_axis >= 0)
            places[i].at[vector_axis] = vectors[i % vector_count];
        sums[i] = new_accumulator(job);
    }

    int looped = job->node->extents.rank - unrolls_last_tap(job);
    AxisValues tap = nest->at;
    Expr *term = job->term;
    unsigned within_row = (vector_axis >= 0 ? 1U << vector_axis : 0) | 1U << (MAX_RANK + looped);
    int opened = begin_taps(job, looped, &tap,
                            factor_out_padding(job, &term, within_row | job->tile->row_axes));
    // Where vectors run along an image's rows, their masks are then the same for all of those.
    Expr *row_exists = factor_out_padding(job, &term, within_row);
    int taps = unrolls_last_tap(job) ? (int)job->node->extents.at[looped]->lo : 1;
    Exprs terms = {0};
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < looped; axis++)
            places[i].at[MAX_RANK + axis] = tap.at[MAX_RANK + axis];
        for (int step = 0; step < taps; step++) {
            if (unrolls_last_tap(job))
                places[i].at[MAX_RANK + looped] = integer(step);
            PUSH(terms, substitute(term, &places[i]));
        }
    }
    int together = is_true(row_exists) ? count : 1;
    for (int i = 0; taps && i < count; i += together) {
        begin_when(job->code, substitute(row_exists, &places[i]));
        add_terms(job, &sums[i], (Exprs){&terms.at[(int64_t)i * taps], together * taps}, taps);
        end(job->code);
    }
    end_loops(job, opened);
    // A work-item would have to keep the loop's array in memory that is slow for it.
    if (vector_count == 1 && count > 2 && epilogue_cycles(job) >= LIBRARY_CALL &&
        !job->machine->group_size) {
        finish_in_a_loop(job, places[0], sums, count);
        return;
    }
    for (int i = 0; i < count; i++)
        finish(job, &places[i], let(job->code, "total", sums[i]));
}

// ---- The loops around them

static void emit_vectors(Nest nest, Expr *start, Expr *stop, bool is_ragged) {
    const Job *job = &nest.job;
    const Tile *tile = job->tile;
    int64_t width = (int64_t)tile->lanes * tile->vectors;
    Expr *first = begin_steps(job->code, "c", start, stop, width);
    Expr *vectors[MOST_VECTORS] = {0};
    for (int i = 0; i < tile->vectors; i++)
        vectors[i] =
            lanes_from(job, plus(first, (int64_t)i * tile->lanes), is_ragged ? stop : NULL);
    nest.at.at[tile->vector_axis] = vectors[0];
    if (job->term)
        emit_window(&nest, vectors, tile->vectors);
    else
        emit_map(&nest);
    end(job->code);
}

static void emit_vector_loops(Nest nest) {
    enum { SHORT_FORMULA = 12 };
    const Job *job = &nest.job;
    Range range = job->box[job->tile->vector_axis];
    int64_t width = (int64_t)job->tile->lanes * job->tile->vectors;
    Expr *body_end = end_of_whole_steps(range, width);
    // A short formula is written twice, so that only its last vector pays for being partial.
    if (body_end == range.stop || job->term || job->value->work_depth > SHORT_FORMULA ||
        job->tile->is_whole_task) {
        emit_vectors(nest, range.start, range.stop, body_end != range.stop);
        return;
    }
    body_end = let(job->code, "whole", body_end);
    emit_vectors(nest, range.start, body_end, false);
    emit_vectors(nest, body_end, range.stop, true);
}

// A C compiler leaves a division inside a loop if the divisor might be zero.
static Expr *divide_beforehand(Expr *part, void *code) {
    bool is_slow = (part->op == OP_DIV || part->op == OP_MOD) && part->type == TYPE_I64 &&
                   !is_constant(part->args[1]);
    return is_slow && !part->axes && !(part->flags & HAS_LOAD) ? let(code, "place", part) : part;
}

static void emit_lines(const Nest *nest) {
    const Job *job = &nest->job;
    Line line = {job, substitute(job->destination, &nest->at), substitute(job->value, &nest->at),
                 job->box[job->tile->vector_axis]};
    line.value = rewrite(&(Rewriter){divide_beforehand, job->code, HAS_COUNTER, {0}}, line.value);
    if (row_axis(job) >= 0)
        emit_transposed_lines(&line, row_axis(job), job->box[row_axis(job)]);
    else if (has_scalar_lines(job))
        emit_scalar_line(&line);
    else
        emit_line(&line);
}

static void emit_loops(Nest nest, int level);

static void emit_row_tiles(Nest nest, int level, Expr *start, Expr *stop, int rows) {
    nest.rows = rows;
    nest.at.at[nest.order[level]] = begin_steps(nest.job.code, "x", start, stop, rows);
    emit_loops(nest, level + 1);
    end(nest.job.code);
}

static bool is_padded_along(const Job *job, int axis) {
    Exprs loads = parts_of(job->term, OP_LOAD);
    FOR_EACH (part, loads)
        if (uses_axis(load_guard(part), axis))
            return true;
    return false;
}

static void emit_rows(Nest nest, int level) {
    int axis = nest.order[level];
    int rows = nest.job.tile->rows;
    Range range = nest.job.box[axis];
    Expr *length = sub(range.stop, range.start);
    Expr *body_end = end_of_whole_steps(range, rows);
    // With the first and last tiles apart, their padding is known and the others have none.
    if (dims_are_static(DIMS(range.start, range.stop)) && length->lo >= rows &&
        is_padded_along(&nest.job, axis)) {
        Expr *second = plus(range.start, rows);
        Expr *last = maximum(second, body_end == range.stop ? plus(body_end, -rows) : body_end);
        emit_row_tiles(nest, level, range.start, second, rows);
        emit_row_tiles(nest, level, second, last, rows);
        range.start = last;
    }
    emit_row_tiles(nest, level, range.start, body_end, rows);
    if (body_end != range.stop)
        emit_row_tiles(nest, level, body_end, range.stop,
                       is_constant(length) ? (int)MAX(length->lo % rows, 1) : 1);
}

static void emit_loops(Nest nest, int level) {
    const Job *job = &nest.job;
    if (level == nest.rank) {
        if (job->term)
            emit_window(&nest, NULL, 1);
        else
            emit_map(&nest);
        return;
    }
    int axis = nest.order[level];
    if (axis == job->tile->vector_axis && has_lines(job)) {
        emit_lines(&nest);
    } else if (axis == job->tile->vector_axis) {
        emit_vector_loops(nest);
    } else if (axis == row_axis(job)) {
        emit_rows(nest, level);
    } else {
        Expr *granule = integer(job->tile->granule[axis]);
        Expr *counter = begin_for(job->code, "i", divide(job->box[axis].start, granule),
                                  ceil_divide(job->box[axis].stop, granule));
        nest.at.at[axis] = mul(counter, granule);
        emit_loops(nest, level + 1);
        end(job->code);
    }
}

// Joins the two innermost loops of a map if memory runs straight through both. If the inner one is
// very short, it is enough that the result does.
static bool merge_inner_loops(Nest *nest) {
    Job *job = &nest->job;
    int inner = nest->order[nest->rank - 1];
    int outer = nest->order[nest->rank - 2];
    Expr *width = job->box[inner].stop;
    Expr *extent = job->box[outer].stop;
    bool is_whole = is_value(job->box[inner].start, 0) && !(width->flags & HAS_COUNTER);
    if (!is_whole || job->tile->granule[outer] > 1 || is_value(width, 0))
        return false;
    Expr *position = axis_variable(inner, mul(result_of(job->node)->shape.at[outer], width));
    AxisValues split = {0};
    split.at[outer] = divide(position, width);
    split.at[inner] = modulo(position, width);
    Expr *destination = substitute(job->destination, &split);
    Expr *value = substitute(job->value, &split);
    bool may_divide = has_lines(job) && interleaves(job->tile, width, value->type);
    for (int i = 0; i < 2; i++) {
        const Expr *part = split.at[i ? outer : inner];
        if (part != position && !is_constant(part) &&
            (expr_contains(destination, part) || (!may_divide && expr_contains(value, part))))
            return false;
    }
    job->destination = destination;
    job->value = value;
    job->box[inner] = (Range){mul(job->box[outer].start, width), mul(extent, width)};
    nest->order[--nest->rank - 1] = inner;
    return true;
}

// Packing reads from memory and writes to a cache, so its loops follow the source.
static void follow_source(Nest *nest) {
    const Node *node = nest->job.node;
    Dims shape = result_of(node)->shape;
    double strides[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        strides[axis] = typical_stride(node->value, axis, shape.at[axis]);
    for (int i = 1; i < nest->rank - 1; i++) {
        for (int *at = &nest->order[i]; at > nest->order && strides[at[0]] > strides[at[-1]];
             at--) {
            int outer = at[0];
            at[0] = at[-1];
            at[-1] = outer;
        }
    }
}

void emit_window_stage(const Job *job) {
    Nest nest = {.job = *job, .rank = result_of(job->node)->shape.rank, .rows = 1};
    loop_order(job->node, job->tile, nest.order);
    if (result_of(job->node)->layout.is_packed && job->node->value->op == OP_LOAD &&
        !job->tile->row_axes)
        follow_source(&nest);
    if (has_lines(job) && row_axis(job) >= 0) // its loop comes with the line's
        nest.order[--nest.rank - 1] = job->tile->vector_axis;
    while (!job->term && job->tile->vector_axis >= 0 && nest.rank > 1 && merge_inner_loops(&nest))
        continue;
    emit_loops(nest, 0);
}
