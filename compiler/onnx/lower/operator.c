// The table of operators, and the inputs and outputs of the node being built.
#include "compiler/onnx/lower/operator.h"

#include "compiler/onnx/lower/flow.h"
#include "compiler/onnx/lower/strict.h"

Operators all_operators(void) {
#define X(family) family##_operators,
    static const Operator *const families[] = {OPERATOR_FAMILIES(X)};
#undef X
    Operators all = {0};
    for (int i = 0; i < COUNT_OF(families); i++)
        for (const Operator *row = families[i]; row->name; row++)
            PUSH(all, row);
    return all;
}

const Operator *find_operator(const char *name) {
    static const char key;
    Table *by_name = session_singleton(&key, sizeof(Table));
    if (!by_name->count) {
        Operators all = all_operators();
        FOR_EACH (row, all)
            table_set_named(by_name, row->name, row);
    }
    return table_get_named(by_name, name);
}

Value *input_value(const Call *call, int position) {
    if (position >= call->inputs.count || !call->inputs.at[position])
        fail("input %d is missing", position);
    note_input_read(call, position);
    return call->inputs.at[position];
}

void ignore_input(const Call *call, int position) {
    note_input_read(call, position);
}

Tensor *input(const Call *call, int position) {
    const Value *value = input_value(call, position);
    if (value->sequence || value->present)
        fail("input %d must be a tensor, not %s", position,
             value->present ? "an optional" : "a sequence");
    if (holds_strings(value))
        unsupported("input %d holds strings, on which this operator is not supported", position);
    return value->tensor;
}

StringTensor string_input(const Call *call, int position) {
    const Value *value = input_value(call, position);
    if (!holds_strings(value) || value->present)
        fail("input %d must be a tensor of strings", position);
    return strings_of(value);
}

Tensor *optional_input(const Call *call, int position) {
    return position < call->inputs.count && call->inputs.at[position] ? input(call, position)
                                                                      : NULL;
}

Tensor *input_of_rank(const Call *call, int position, int least, int most) {
    Tensor *tensor = input(call, position);
    if (tensor->shape.rank < least || tensor->shape.rank > most)
        fail("input %d has shape %s, but needs %s %d axes", position, dims_text(tensor->shape),
             least == most                ? "exactly"
             : tensor->shape.rank < least ? "at least"
                                          : "at most",
             tensor->shape.rank < least ? least : most);
    return tensor;
}

const Sequence *sequence_input(const Call *call, int position) {
    const Value *value = input_value(call, position);
    if (!value->sequence || value->present)
        fail("input %d must be a sequence, not %s", position,
             value->present ? "an optional" : "a tensor");
    return value->sequence;
}

Expr *scalar_input(const Call *call, int position, Expr *fallback) {
    if (fallback && !optional_input(call, position))
        return fallback;
    Tensor *tensor = input(call, position);
    require(equal(element_count(tensor->shape), integer(1)),
            "input %d must have one element, but has shape %s", position, dims_text(tensor->shape));
    return element_at(tensor, dims_filled(tensor->shape.rank, integer(0)));
}

static Tensor *of_length(Tensor *list, int length) {
    require(equal(element_count(list->shape), integer(length)),
            "a list of shape %s needs %d element%s here", dims_text(list->shape), length,
            plural(length));
    return reshape(list, DIMS(integer(length)));
}

static Tensor *of_decided_length(Tensor *list, int most) {
    return of_length(list, (int)decided_extent(element_count(list->shape), most));
}

static bool has_open_length(const Call *call, int position) {
    return optional_input(call, position) && static_count(input(call, position)) < 0;
}

void fix_length(Call *call, int position, int length) {
    if (has_open_length(call, position))
        call->inputs.at[position] = tensor_value(of_length(input(call, position), length));
}

void fork_on_length(Call *call, int position, int most) {
    if (has_open_length(call, position))
        call->inputs.at[position] = tensor_value(of_decided_length(input(call, position), most));
}

Exprs host_elements(Tensor *tensor) {
    enum { LONGEST = 1 << 16, LONGEST_OPEN = 6 };
    if (static_count(tensor) < 0)
        tensor = of_decided_length(tensor, LONGEST_OPEN);
    int64_t count = static_count(tensor);
    if (count > LONGEST)
        unsupported("a list of sizes or axes has shape %s, but may have at most %d elements",
                    dims_text(tensor->shape), LONGEST);
    Exprs elements = {0};
    for (int64_t i = 0; i < count; i++) {
        Expr *element = element_at(tensor, unflatten_index(integer(i), tensor->shape));
        PUSH(elements, on_host(is_float(element->type) ? element : cast(TYPE_I64, element)));
    }
    return elements;
}

Dims extents_input(const Call *call, int position) {
    Exprs sizes = host_elements(input(call, position));
    Dims extents = {0};
    FOR_EACH (size, sizes)
        dims_push(&extents, as_extent(size, NULL));
    return extents;
}

void expect_shape(const Tensor *tensor, Dims shape, const char *what) {
    Expr *fits = boolean(tensor->shape.rank == shape.rank);
    for (int axis = 0; axis < MIN(tensor->shape.rank, shape.rank); axis++)
        fits = both(fits, equal(tensor->shape.at[axis], shape.at[axis]));
    require(fits, "the %s have shape %s, but need %s", what, dims_text(tensor->shape),
            dims_text(shape));
}

bool integer_list(const Call *call, const char *attribute, int position, int since, Exprs *list) {
    *list = (Exprs){0};
    if (call->opset < since) {
        Integers values = ints_attribute(call, attribute);
        FOR_EACH (value, values)
            PUSH(*list, integer(value));
        return find_attribute(call, attribute);
    }
    Tensor *tensor = optional_input(call, position);
    if (tensor && !is_integer(tensor->type))
        fail("'%s' must be integers, not %s", attribute, type_name(tensor->type));
    if (tensor)
        *list = host_elements(tensor);
    return tensor;
}

bool wants_output(const Call *call, int position) {
    return position < call->outputs.count && *call->node->output[position];
}

void set_output_value(Call *call, int position, Value *value) {
    if (position < call->outputs.count)
        call->outputs.at[position] = value;
}

void set_output(Call *call, int position, Tensor *tensor) {
    set_output_value(call, position, tensor_value(tensor));
}

Tensor *give_strings(Call *call, StringTensor strings) {
    set_output_value(call, 0, string_value(strings));
    return NULL;
}
