// Operators on sequences and optionals.
#include "compiler/onnx/ops/common.h"

static Tensor *give_value(Call *call, Value *value) {
    set_output_value(call, 0, value);
    return NULL;
}

static Tensor *give_sequence(Call *call, Sequence *sequence) {
    return give_value(call, sequence_value(sequence));
}

static Tensor *build_empty(Call *call) {
    return give_sequence(call,
                         listed_sequence(type_attribute(call, "dtype", TYPE_F32), (Tensors){0}));
}

static Tensor *build_construct(Call *call) {
    Tensors list = {0};
    for (int i = 0; i < call->inputs.count; i++) {
        PUSH(list, input(call, i));
        if (LAST(list)->type != list.at[0]->type)
            fail("the inputs mix %s and %s", type_name(list.at[0]->type),
                 type_name(LAST(list)->type));
    }
    return give_sequence(call, listed_sequence(input(call, 0)->type, list));
}

static Tensor *build_length(Call *call) {
    return scalar_tensor(sequence_length(sequence_input(call, 0)));
}

// A position from 0 to `last`. A negative one counts from the end of the sequence.
static Expr *checked_position(Expr *given, Expr *length, Expr *last) {
    Expr *position = wrap_index(on_host(given), length);
    require(both(at_most(integer(0), position), at_most(position, last)),
            "the position is out of range for a sequence of length %s", expr_text(length));
    return as_extent(position, length);
}

static Tensor *build_at(Call *call) {
    const Sequence *sequence = sequence_input(call, 0);
    Expr *length = sequence_length(sequence);
    return sequence_at(sequence,
                       checked_position(scalar_input(call, 1, NULL), length, plus(length, -1)));
}

static Tensor *build_insert(Call *call) {
    const Sequence *sequence = sequence_input(call, 0);
    if (!optional_input(call, 2))
        return give_sequence(call, sequence_append(sequence, input(call, 1)));
    Expr *length = sequence_length(sequence);
    Expr *position = checked_position(scalar_input(call, 2, NULL), length, length);
    Sequence *head =
        sequence_append(sequence_slice(sequence, integer(0), position), input(call, 1));
    return give_sequence(call, sequence_join(head, sequence_slice(sequence, position, length)));
}

static Tensor *build_erase(Call *call) {
    const Sequence *sequence = sequence_input(call, 0);
    Expr *length = sequence_length(sequence);
    Expr *position = checked_position(scalar_input(call, 1, integer(-1)), length, plus(length, -1));
    Sequence *head = sequence_slice(sequence, integer(0), position);
    return give_sequence(call,
                         sequence_join(head, sequence_slice(sequence, plus(position, 1), length)));
}

// ---- Between a tensor and its pieces along one axis

// For each position along the axis, where the piece that holds it starts and stops.
typedef struct {
    Tensor *starts, *stops;
} Cuts;

static Cuts cuts_from_sizes(Tensor *sizes, Expr *extent) {
    Dims pieces = sizes->shape;
    Expr *end = load(scan(OP_ADD, sizes, integer(0), false, false), reduction_over(pieces));
    Expr *is_passed = at_most(end, axis_variable(0, extent));
    return (Cuts){reduce(OP_MAX, DIMS(extent), pieces, choose(is_passed, end, integer(0))),
                  reduce(OP_MIN, DIMS(extent), pieces, choose(is_passed, extent, end))};
}

static Expr *total_of(Tensor *sizes) {
    return load(reduce(OP_ADD, NO_DIMS, sizes->shape, load(sizes, reduction_over(sizes->shape))),
                NO_DIMS);
}

// The pieces, flattened one after another.
static Tensor *pieces_in_turn(Tensor *x, int axis, Tensor *sizes) {
    Dims flat = DIMS(element_count(x->shape));
    if (is_value(element_count(dims_slice(x->shape, 0, axis)), 1))
        return reshape(x, flat);
    Cuts cuts = cuts_from_sizes(sizes, x->shape.at[axis]);
    Expr *place = index_over(flat).at[0];
    // The pieces before this one fill as many whole cross-sections as they have positions.
    Expr *section = element_count(dims_remove(x->shape, axis));
    Dims owner = DIMS(divide(place, section));
    Expr *start = load(cuts.starts, owner);
    Dims piece = dims_with(x->shape, axis, sub(load(cuts.stops, owner), start));
    Dims source = unflatten_index(sub(place, mul(start, section)), piece);
    source.at[axis] = add(source.at[axis], start);
    return map(flat, load(x, source));
}

static Sequence *split_into_slab(Tensor *x, int axis, Tensor *sizes) {
    require_all(sizes->shape,
                within(load(sizes, reduction_over(sizes->shape)), plus(x->shape.at[axis], 1)),
                "a size is negative or larger than the axis");
    require(equal(total_of(sizes), x->shape.at[axis]), "the sizes do not add up to the axis");
    Dims table = DIMS(sizes->shape.at[0], integer(SHAPE_ROW));
    Dims cell = index_over(table);
    Expr *row = shape_row(dims_with(x->shape, axis, load(sizes, DIMS(cell.at[0]))), cell.at[1]);
    return slab_sequence(pieces_in_turn(x, axis, sizes), map(table, row),
                         dims_with(x->shape, axis, NULL));
}

static Sequence *split_by_sizes(Tensor *x, int axis, Tensor *sizes) {
    enum { LONGEST_LIST = 256 };
    if (static_count(sizes) < 0 || static_count(sizes) > LONGEST_LIST)
        return split_into_slab(x, axis, sizes);
    Exprs known = host_elements(sizes);
    Tensors list = {0};
    Expr *start = integer(0);
    FOR_EACH (size, known) {
        Expr *extent = as_extent(size, x->shape.at[axis]);
        PUSH(list, slice_axis(x, axis, start, extent));
        start = add(start, extent);
    }
    same_extent(start, x->shape.at[axis], "the sum of the sizes and the axis");
    return listed_sequence(x->type, list);
}

static Sequence *split_evenly(Tensor *x, int axis, Expr *size) {
    Expr *extent = x->shape.at[axis];
    require(less(integer(0), size), "the size of a piece must be positive");
    size = minimum(size, integer(BEYOND_ANY_AXIS));
    Expr *count = as_extent(ceil_divide(extent, size), extent);
    if (!is_constant(size) || !is_value(modulo(extent, size), 0)) {
        Expr *left = sub(extent, mul(axis_variable(0, count), size));
        return split_by_sizes(x, axis, map(DIMS(count), minimum(size, left)));
    }
    Dims shape = dims_insert(dims_with(x->shape, axis, size), axis, count);
    return stacked_sequence(move_axis(reshape(x, shape), axis, 0));
}

static Tensor *build_split_to_sequence(Call *call) {
    Tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", 0, x->shape.rank);
    if (!optional_input(call, 1))
        return give_sequence(call, flag_attribute(call, "keepdims", true)
                                       ? split_evenly(x, axis, integer(1))
                                       : stacked_sequence(move_axis(x, axis, 0)));
    Tensor *split = cast_tensor(TYPE_I64, input_of_rank(call, 1, 0, 1));
    return give_sequence(call, split->shape.rank ? split_by_sizes(x, axis, split)
                                                 : split_evenly(x, axis, on_host(element(split))));
}

// The extent that all the elements in a slab must share along an axis.
static Expr *shared_extent(Tensor *shapes, int axis) {
    Dims rows = DIMS(shapes->shape.at[0]);
    Expr *column = integer(1 + axis);
    Expr *extent = as_extent(load(shapes, DIMS(integer(0), column)), NULL);
    require_all(rows, equal(load(shapes, DIMS(reduction_over(rows).at[0], column)), extent),
                format("the elements differ along axis %d", axis));
    return extent;
}

// The elements' shape. They may differ along `free_axis`, whose extent is left out.
static Dims shared_shape(Tensor *shapes, Pattern pattern, int free_axis) {
    for (int axis = 0; axis < pattern.rank; axis++)
        if (axis != free_axis && !pattern.at[axis])
            pattern.at[axis] = shared_extent(shapes, axis);
    return pattern;
}

static Tensor *concat_slab(Tensor *slab, Tensor *shapes, Pattern pattern, int axis) {
    Tensor *sizes = take_index(shapes, 1, integer(1 + axis));
    Dims shape = shared_shape(shapes, pattern, axis);
    shape.at[axis] = as_extent(total_of(sizes), NULL);
    if (is_value(element_count(dims_slice(shape, 0, axis)), 1))
        return map(shape, load(slab, DIMS(flatten_index(index_over(shape), shape))));
    Cuts cuts = cuts_from_sizes(sizes, shape.at[axis]);
    Dims i = index_over(shape);
    Expr *start = load(cuts.starts, DIMS(i.at[axis]));
    Dims piece = dims_with(shape, axis, sub(load(cuts.stops, DIMS(i.at[axis])), start));
    Expr *within_piece = flatten_index(dims_with(i, axis, sub(i.at[axis], start)), piece);
    Expr *section = element_count(dims_remove(shape, axis));
    return map(shape, load(slab, DIMS(add(mul(start, section), within_piece))));
}

static Tensor *build_concat_from_sequence(Call *call) {
    const Sequence *sequence = sequence_input(call, 0);
    Expr *length = sequence_length(sequence);
    require(less(integer(0), length), "the sequence is empty");
    Pattern pattern = sequence_pattern(sequence);
    if (pattern.rank < 0)
        unsupported("the elements must have one known rank; declare a shape for the elements of an "
                    "input sequence");
    bool adds_axis = flag_attribute(call, "new_axis", false);
    int axis = normalize_axis(required_int(call, "axis"), pattern.rank + adds_axis);
    if (is_value(length, sequence->list.count))
        return adds_axis ? move_axis(stack_tensors(sequence->list), 0, axis)
                         : concat(sequence->list, axis);
    Tensors parts = sequence_parts(sequence, pattern);
    Tensor *stack = parts.at[0];
    if (!is_uniform(pattern)) {
        if (!adds_axis && !pattern.at[axis])
            return concat_slab(parts.at[0], parts.at[1], pattern, axis);
        pattern = shared_shape(parts.at[1], pattern, -1);
        stack = reshape(parts.at[0], dims_insert(pattern, 0, length));
    }
    Tensor *moved = move_axis(stack, 0, axis);
    return adds_axis ? moved
                     : reshape(moved, dims_with(pattern, axis, mul(length, pattern.at[axis])));
}

// ---- Optionals

static bool has_input(const Call *call) {
    return call->inputs.count && call->inputs.at[0];
}

static Tensor *build_optional(Call *call) {
    if (has_input(call))
        return give_value(call, optional_value(input_value(call, 0),
                                               scalar_tensor(is_present(input_value(call, 0)))));
    DeclaredType type = read_declared_type(required_attribute(call, "type")->tp);
    return give_value(call,
                      empty_optional(type_from_number(type.tensor->elem_type), type.is_sequence));
}

static Tensor *build_has_element(Call *call) {
    return scalar_tensor(has_input(call) ? is_present(input_value(call, 0)) : boolean(false));
}

static Tensor *build_get_element(Call *call) {
    return give_value(call, optional_content(input_value(call, 0)));
}

const Operator sequence_operators[] = {
    {"ConcatFromSequence", build_concat_from_sequence,
     .note = "the elements must have one known rank"},
    {"Optional", build_optional},
    {"OptionalGetElement", build_get_element},
    {"OptionalHasElement", build_has_element},
    {"SequenceAt", build_at, .note = "the element's rank must be known"},
    {"SequenceConstruct", build_construct},
    {"SequenceEmpty", build_empty},
    {"SequenceErase", build_erase},
    {"SequenceInsert", build_insert},
    {"SequenceLength", build_length},
    {"SplitToSequence", build_split_to_sequence},
    {0},
};
