// A scatter as a sort. The updates are put in the order of their targets, and otherwise keep
// theirs, so those of one target form a segment. The task at the head of a segment combines it.
//
// A segment may hold every update. So each aligned stretch of 64, and of 64 such, that lies within
// one segment is combined beforehand, and the head takes it in one step.
#include "compiler/passes/steps/entries.h"

enum { FAN_IN = 64, MOST_LEVELS = 2 };

typedef struct {
    const ScatterNode *scatter;
    Type type;    // of the totals
    Dims ordered; // the extents of the ordered axes
    Expr *count;  // of their updates
    int axis;     // the first of them, which stands for all
    Dims lanes;   // the updates' extents, with 1 for the ordered axes
    Dims rows;    // likewise, and 1 for an axis along which the order stays the same
    Order order;
    Entries sorted;
    int levels;
    Tensor *totals[MOST_LEVELS]; // of the stretches
} Segments;

// The index of a lane's `item`th update.
static Dims update_index(const Segments *it, Dims lane, Expr *item) {
    Dims digits = unflatten_index(item, it->ordered);
    for (int axis = 0, taken = 0; axis < lane.rank; axis++)
        if (it->scatter->ordered_axes >> axis & 1)
            lane.at[axis] = digits.at[taken++];
    return lane;
}

// Only the coordinates that differ within a lane tell its targets apart.
static Expr *target_key(const Segments *it, Dims shape) {
    Dims target = {0};
    Dims extents = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (it->scatter->target.at[axis]->axes & it->scatter->ordered_axes) {
            dims_push(&target, it->scatter->target.at[axis]);
            dims_push(&extents, shape.at[axis]);
        }
    }
    Expr *item = reduction_over(DIMS(it->count)).at[0];
    Expr *key = substitute_index(flatten_index(target, extents),
                                 update_index(it, index_over(it->lanes), item));
    return element_count(extents)->hi <= INT32_MAX ? cast(TYPE_I32, key) : key;
}

// A program with `tasks` tasks in each lane.
typedef struct {
    const Segments *segments;
    Program *program;
    Order order;
    Dims lane;
    Expr *task;
} Walk;

static Walk begin_walk(const Segments *it, Expr *tasks) {
    Dims extents = dims_with(it->lanes, it->axis, tasks);
    Walk walk = {it, begin_program(extents), it->order, index_over(extents)};
    walk.task = walk.lane.at[it->axis];
    walk.order.code = &walk.program->code;
    walk.order.row = index_over(it->rows);
    return walk;
}

static Expr *key_at(const Walk *walk, Expr *slot) {
    return ranked_key(&walk->order, entry_at(&walk->order, walk->segments->sorted, slot));
}

// Whether a slot exists, and is in the segment of `key`.
static Expr *has_key(const Walk *walk, Expr *slot, Expr *key) {
    Expr *exists = within(slot, walk->segments->count);
    return both(exists, equal(guard_loads(exists, key_at(walk, slot)), key));
}

static Dims index_at(const Walk *walk, Expr *slot) {
    Entry entry = entry_at(&walk->order, walk->segments->sorted, slot);
    Expr *item = let_index(walk->order.code, "item", position_of(&walk->order, entry),
                           walk->segments->count);
    return update_index(walk->segments, walk->lane, item);
}

// The total of a level's `stretch`th stretch. At level 0, that is one update.
static Expr *total_at(const Walk *walk, int level, Expr *stretch) {
    const Segments *it = walk->segments;
    if (level)
        return load(it->totals[level - 1], dims_with(walk->lane, it->axis, stretch));
    return cast(it->type, substitute_index(it->scatter->update, index_at(walk, stretch)));
}

static int64_t stretch_length(int level) {
    return level ? FAN_IN * stretch_length(level - 1) : 1;
}

static void add_level(Segments *it) {
    int64_t length = stretch_length(it->levels + 1);
    Walk walk = begin_walk(it, divide(it->count, integer(length)));
    Code *code = walk.order.code;
    Tensor *totals = program_result(walk.program, it->type, walk.program->node->program.extents);
    Expr *first = times(walk.task, length);
    begin_if(code, equal(key_at(&walk, first), key_at(&walk, plus(first, length - 1))));
    Expr *total = mutable(code, "total", total_at(&walk, it->levels, times(walk.task, FAN_IN)));
    Expr *part =
        add(times(walk.task, FAN_IN), begin_for(code, "part", integer(1), integer(FAN_IN)));
    assign(code, total, binary(it->scatter->combine, total, total_at(&walk, it->levels, part)));
    end(code);
    store(code, totals, walk.lane, total);
    end(code);
    end_program(walk.program);
    it->totals[it->levels++] = totals;
}

// Returns the total of the longest stretch that begins at `slot`, and moves that past it.
static Expr *take_stretch(const Walk *walk, Expr *slot, Expr *key) {
    Code *code = walk->order.code;
    Expr *term = mutable(code, "term", number(walk->segments->type, 0));
    for (int level = walk->segments->levels; level >= 0; level--) {
        Expr *length = integer(stretch_length(level));
        Expr *rest = binary(OP_AND, slot, plus(length, -1));
        if (level)
            begin_if(code, both(equal(rest, integer(0)),
                                has_key(walk, add(slot, plus(length, -1)), key)));
        assign(code, term, total_at(walk, level, divide(slot, length)));
        assign(code, slot, add(slot, length));
        if (level)
            begin_else(code);
    }
    for (int level = 0; level < walk->segments->levels; level++)
        end(code);
    return term;
}

static void combine_segment(const Walk *walk, Expr *place, Expr *key) {
    const Segments *it = walk->segments;
    Code *code = walk->order.code;
    Op combine = it->scatter->combine;
    Expr *total = mutable(code, "total", cast(it->type, place));
    Expr *lost =
        combine == OP_ADD && it->type == TYPE_F32 ? mutable(code, "lost", like(total, 0)) : NULL;
    Expr *slot = mutable(code, "slot", walk->task);
    begin_while(code, has_key(walk, slot, key));
    Expr *term = take_stretch(walk, slot, key);
    if (lost)
        add_with_carry(code, total, lost, add(term, lost));
    else
        assign(code, total, binary(combine, total, term));
    end(code);
    assign(code, place, cast(place->type, total));
}

static void write_segments(const Segments *it, Tensor *result) {
    Walk walk = begin_walk(it, it->count);
    Code *code = walk.order.code;
    Tensor *output = take_result(walk.program, result);
    bool replaces = it->scatter->combine == REPLACE;
    Expr *key = let(code, "key", key_at(&walk, walk.task));
    // Of updates that replace one another, only the last counts.
    begin_when(code, invert(has_key(&walk, plus(walk.task, replaces ? 1 : -1), key)));
    Dims at = index_at(&walk, walk.task);
    Expr *place = substitute_index(load(output, it->scatter->target), at);
    if (replaces)
        assign(code, place, substitute_index(it->scatter->update, at));
    else
        combine_segment(&walk, place, key);
    end(code);
    end_program(walk.program);
}

void lower_scatter_by_segments(Node *node, Grain grain) {
    const ScatterNode *scatter = &node->scatter;
    Tensor *result = result_of(node);
    Segments it = {scatter, type_carrier(result->type),
                   .axis = __builtin_ctz(scatter->ordered_axes), .lanes = scatter->extents};
    for (int axis = 0; axis < it.lanes.rank; axis++) {
        if (scatter->ordered_axes >> axis & 1) {
            dims_push(&it.ordered, it.lanes.at[axis]);
            it.lanes.at[axis] = integer(1);
        }
    }
    it.count = element_count(it.ordered);
    Expr *key = target_key(&it, result->shape);
    it.rows = it.lanes;
    for (int axis = 0; axis < it.rows.rank; axis++)
        it.rows.at[axis] = uses_axis(key, axis) ? it.rows.at[axis] : integer(1);
    it.order = order_of((SortNode){key, DIMS(it.count, integer(1))});
    it.sorted = sorted_entries(node, it.order, it.rows, it.count, grain);

    // The product of a stretch may overflow where the running product, once it is zero, does not.
    bool keeps_order = scatter->combine == OP_MUL && is_float(it.type);
    label_part(node, "totals");
    while (scatter->combine != REPLACE && !keeps_order && it.levels < MOST_LEVELS &&
           it.count->hi >= 4 * stretch_length(it.levels + 1))
        add_level(&it);
    label_part(node, NULL);
    write_segments(&it, result);
}
