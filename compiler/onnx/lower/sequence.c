#include "compiler/onnx/lower/sequence.h"

#include "compiler/tensorlib/programs.h"

Pattern join_patterns(Pattern a, Pattern b) {
    if (a.rank == NO_SHAPES || b.rank == NO_SHAPES)
        return a.rank == NO_SHAPES ? b : a;
    if (a.rank != b.rank)
        return (Pattern){.rank = MIXED_RANKS};
    for (int axis = 0; axis < a.rank; axis++)
        if (a.at[axis] != b.at[axis])
            a.at[axis] = NULL;
    return a;
}

Pattern pattern_before(Pattern pattern, int mark) {
    for (int axis = 0; axis < pattern.rank; axis++)
        if (pattern.at[axis] && !is_known_before(pattern.at[axis], mark))
            pattern.at[axis] = NULL;
    return pattern;
}

bool is_uniform(Pattern pattern) {
    for (int axis = 0; axis < pattern.rank; axis++)
        if (!pattern.at[axis])
            return false;
    return pattern.rank >= 0 && pattern.rank < MAX_RANK; // a stack has one more axis
}

static Sequence *new_sequence(Sequence description) {
    Sequence *sequence = NEW(Sequence);
    *sequence = description;
    return sequence;
}

Sequence *listed_sequence(Type type, Tensors list) {
    return new_sequence((Sequence){.type = type, .pattern.rank = NO_SHAPES, .list = list});
}

Sequence *stacked_sequence(Tensor *stack) {
    return new_sequence(
        (Sequence){.type = stack->type, .stack = stack, .pattern = dims_from(stack->shape, 1)});
}

Sequence *slab_sequence(Tensor *slab, Tensor *shapes, Pattern pattern) {
    return new_sequence(
        (Sequence){.type = slab->type, .slab = slab, .shapes = shapes, .pattern = pattern});
}

static Expr *table_extent(Tensor *shapes, Expr *row, int axis) {
    return load(shapes, DIMS(row, integer(1 + axis)));
}

Sequence *checked_sequence(Tensor *slab, Tensor *shapes, Pattern pattern) {
    Dims rows = DIMS(shapes->shape.at[0]);
    Expr *row = reduction_over(rows).at[0];
    Expr *rank = load(shapes, DIMS(row, integer(0)));
    Expr *too_large = integer((int64_t)MAX_EXTENT + 1);
    Expr *is_valid = within(rank, integer(MAX_RANK + 1));
    Expr *is_declared = pattern.rank < 0 ? boolean(true) : equal(rank, integer(pattern.rank));
    Expr *size = integer(1);
    for (int axis = 0; axis < MAX_RANK; axis++) {
        Expr *extent = table_extent(shapes, row, axis);
        is_valid = both(is_valid, choose(less(integer(axis), rank), within(extent, too_large),
                                         equal(extent, integer(1))));
        if (axis < pattern.rank && pattern.at[axis])
            is_declared = both(is_declared, equal(extent, pattern.at[axis]));
        size = minimum(mul(size, extent), too_large); // so that it cannot overflow
    }
    require_all(rows, is_valid, "a row of the sequence's table is not a shape padded with ones");
    require_all(rows, is_declared, "an element does not have the shape that the model declares");
    require(equal(load(reduce(OP_ADD, NO_DIMS, rows, size), NO_DIMS), slab->shape.at[0]),
            "the sequence's shapes do not add up to its number of values");
    return is_uniform(pattern) ? stacked_sequence(reshape(slab, dims_join(rows, pattern)))
                               : slab_sequence(slab, shapes, pattern);
}

// The number of elements before the list.
static Expr *packed_count(const Sequence *sequence) {
    if (sequence->was_read)
        *sequence->was_read = true;
    const Tensor *rows = sequence->stack ? sequence->stack : sequence->shapes;
    return rows ? rows->shape.at[0] : integer(0);
}

Expr *sequence_length(const Sequence *sequence) {
    return plus(packed_count(sequence), sequence->list.count);
}

Pattern sequence_pattern(const Sequence *sequence) {
    Pattern pattern = sequence->pattern;
    FOR_EACH (element, sequence->list)
        pattern = join_patterns(pattern, element->shape);
    return pattern;
}

Expr *shape_row(Dims shape, Expr *column) {
    Exprs row = {0};
    PUSH(row, integer(shape.rank));
    for (int axis = 0; axis < MAX_RANK; axis++)
        PUSH(row, axis < shape.rank ? shape.at[axis] : integer(1));
    return pick(column, row);
}

static Tensor *with_first_axis(Tensor *tensor) {
    return reshape(tensor, dims_insert(tensor->shape, 0, integer(1)));
}

Tensor *stack_tensors(Tensors tensors) {
    Tensors layers = {0};
    FOR_EACH (tensor, tensors)
        PUSH(layers, with_first_axis(tensor));
    return concat(layers, 0);
}

// The parts of several runs of elements, which are still to be joined.
typedef struct {
    Pattern pattern;
    Tensors values, shapes;
} Runs;

static void add_stack(Runs *runs, Tensor *stack) {
    if (is_uniform(runs->pattern)) {
        PUSH(runs->values, stack);
        return;
    }
    Dims table = DIMS(stack->shape.at[0], integer(SHAPE_ROW));
    PUSH(runs->values, reshape(stack, DIMS(element_count(stack->shape))));
    PUSH(runs->shapes, map(table, shape_row(dims_from(stack->shape, 1), index_over(table).at[1])));
}

static void add_runs(Runs *runs, const Sequence *sequence) {
    bool has_packed = !is_value(packed_count(sequence), 0);
    if (has_packed && sequence->stack) {
        add_stack(runs, sequence->stack);
    } else if (has_packed) {
        PUSH(runs->values, sequence->slab);
        PUSH(runs->shapes, sequence->shapes);
    }
    FOR_EACH (element, sequence->list)
        add_stack(runs, with_first_axis(element));
}

static Tensor *join_or_empty(Tensors runs, Type type, Dims rest) {
    return runs.count ? concat(runs, 0) : map(dims_insert(rest, 0, integer(0)), number(type, 0));
}

static Tensors join_runs(const Runs *runs, Type type) {
    Tensors parts = {0};
    int count = sequence_part_count(runs->pattern);
    if (count > 0)
        PUSH(parts, join_or_empty(runs->values, type, count == 1 ? runs->pattern : NO_DIMS));
    if (count > 1)
        PUSH(parts, join_or_empty(runs->shapes, TYPE_I64, DIMS(integer(SHAPE_ROW))));
    return parts;
}

Tensors sequence_parts(const Sequence *sequence, Pattern pattern) {
    Runs runs = {.pattern = pattern};
    add_runs(&runs, sequence);
    return join_runs(&runs, sequence->type);
}

int sequence_part_count(Pattern pattern) {
    return pattern.rank == NO_SHAPES ? 0 : is_uniform(pattern) ? 1 : 2;
}

Sequence *sequence_from_parts(Type type, Pattern pattern, Tensor **parts) {
    if (pattern.rank == NO_SHAPES)
        return listed_sequence(type, (Tensors){0});
    ASSERT(parts);
    return is_uniform(pattern) ? stacked_sequence(parts[0])
                               : slab_sequence(parts[0], parts[1], pattern);
}

// The same sequence with nothing in its list.
static Sequence *packed(const Sequence *sequence) {
    Pattern pattern = sequence_pattern(sequence);
    return sequence_from_parts(sequence->type, pattern, sequence_parts(sequence, pattern).at);
}

// Where an element begins in the slab.
static Expr *slab_offset(const Sequence *sequence, Expr *position) {
    ASSERT(sequence->slab);
    Expr *total = sequence->slab->shape.at[0];
    if (position == packed_count(sequence))
        return total;
    Pattern pattern = sequence->pattern;
    Expr *row = reduction_over(DIMS(position)).at[0];
    Expr *size = integer(1);
    for (int axis = 0; axis < (pattern.rank < 0 ? MAX_RANK : pattern.rank); axis++)
        size = mul(size, table_extent(sequence->shapes, row, axis));
    return as_extent(load(reduce(OP_ADD, NO_DIMS, DIMS(position), size), NO_DIMS), total);
}

static Tensor *slab_element(const Sequence *sequence, Expr *position) {
    Dims shape = sequence->pattern;
    if (shape.rank < 0)
        unsupported(
            "the element's rank is not known: the sequence mixes ranks, or the model does "
            "not declare a shape for its elements. Declare one, with open sizes if need be");
    for (int axis = 0; axis < shape.rank; axis++)
        if (!shape.at[axis])
            shape.at[axis] = as_extent(table_extent(sequence->shapes, position, axis), NULL);
    Expr *place = add(slab_offset(sequence, position), flatten_index(index_over(shape), shape));
    return map(shape, load(sequence->slab, DIMS(place)));
}

static Tensor *element_sizes(const Sequence *sequence) {
    Dims rows = DIMS(packed_count(sequence));
    Expr *size = integer(1);
    for (int axis = 0; axis < sequence->pattern.rank; axis++)
        size = mul(size, table_extent(sequence->shapes, index_over(rows).at[0], axis));
    return map(rows, size);
}

Expr *largest_element(const Sequence *sequence) {
    Tensor *sizes = element_sizes(sequence);
    Tensor *most = reduce(OP_MAX, NO_DIMS, sizes->shape, load(sizes, reduction_over(sizes->shape)));
    // With the slab as a bound, the workspace would hold a whole slab for each padded row.
    return as_extent(maximum(load(most, NO_DIMS), integer(0)), NULL);
}

Tensor *slab_from_rows(const Sequence *layout, Tensor *rows) {
    Tensor *starts = scan(OP_ADD, element_sizes(layout), integer(0), true, false);
    Dims i = index_over(rows->shape);
    Expr *place = add(load(starts, DIMS(i.at[0])), i.at[1]);
    Expr *total = layout->slab->shape.at[0];
    // Each row overwrites the padding of those before it.
    Tensor *room = map(DIMS(add(total, rows->shape.at[1])), number(rows->type, 0));
    Tensor *joined = scatter(REPLACE, room, DIMS(place), rows, axis_range(0, 2, 2));
    return slice_axis(joined, 0, integer(0), total);
}

Tensor *sequence_at(const Sequence *sequence, Expr *position) {
    Expr *in_list = sub(position, packed_count(sequence));
    if (is_constant(in_list) && in_list->lo >= 0 && in_list->lo < sequence->list.count)
        return sequence->list.at[in_list->lo];
    sequence = packed(sequence);
    if (sequence->pattern.rank == NO_SHAPES)
        fail("the sequence is empty");
    return sequence->stack ? take_index(sequence->stack, 0, position)
                           : slab_element(sequence, position);
}

static void append_range(Tensors *to, Tensors from, int64_t start, int64_t stop) {
    for (int64_t i = start; i < stop; i++)
        PUSH(*to, from.at[i]);
}

static bool is_listed(const Sequence *sequence) {
    return is_value(packed_count(sequence), 0);
}

Sequence *sequence_slice(const Sequence *sequence, Expr *from, Expr *to) {
    Tensors list = {0};
    if (from == to || is_value(sequence_length(sequence), 0))
        return listed_sequence(sequence->type, list);
    if (is_listed(sequence) && is_constant(from) && is_constant(to)) {
        append_range(&list, sequence->list, from->lo, to->lo);
        return listed_sequence(sequence->type, list);
    }
    sequence = packed(sequence);
    if (sequence->stack)
        return stacked_sequence(slice_axis(sequence->stack, 0, from, sub(to, from)));
    Expr *start = slab_offset(sequence, from);
    return slab_sequence(
        slice_axis(sequence->slab, 0, start, sub(slab_offset(sequence, to), start)),
        slice_axis(sequence->shapes, 0, from, sub(to, from)), sequence->pattern);
}

static Sequence *extended(const Sequence *sequence, Tensors more) {
    Sequence *longer = new_sequence(*sequence);
    longer->list = (Tensors){0};
    append_range(&longer->list, sequence->list, 0, sequence->list.count);
    append_range(&longer->list, more, 0, more.count);
    return longer;
}

static void expect_element_type(const Sequence *sequence, Type type) {
    if (sequence->type != type)
        fail("a sequence of %s cannot hold %s", type_name(sequence->type), type_name(type));
}

Sequence *sequence_append(const Sequence *sequence, Tensor *element) {
    expect_element_type(sequence, element->type);
    return extended(sequence, (Tensors){&element, 1, 1});
}

Sequence *sequence_join(const Sequence *a, const Sequence *b) {
    expect_element_type(a, b->type);
    if (is_listed(b))
        return extended(a, b->list);
    Runs runs = {.pattern = join_patterns(sequence_pattern(a), sequence_pattern(b))};
    add_runs(&runs, a);
    add_runs(&runs, b);
    return sequence_from_parts(a->type, runs.pattern, join_runs(&runs, a->type).at);
}
