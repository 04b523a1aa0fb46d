// The shared pieces, and the operators that only repeat a standard one under another name.
#include "compiler/onnx/ops/microsoft/microsoft.h"

#include <string.h>

Call call_of(const Call *call, const char *name, int opset, Tensors operands) {
    Onnx__NodeProto *node = NEW(Onnx__NodeProto);
    *node = *call->node;
    node->n_input = 0; // Reading an operand is not reading the node's input of the same number.
    Call other = {.scope = call->scope, .node = node, .row = find_operator(name), .opset = opset};
    FOR_EACH (operand, operands)
        PUSH(other.inputs, operand ? tensor_value(operand) : NULL);
    return other;
}

Tensor *apply_operator(const Call *call, const char *name, int opset, Tensors operands) {
    Call other = call_of(call, name, opset, operands);
    return other.row->build(&other);
}

Tensor *apply_with(const Call *call, const char *name, int opset, Tensors operands,
                   const Setting *settings) {
    LIST(Onnx__AttributeProto *) attributes = {0};
    for (const Setting *it = settings; it->name; it++) {
        Onnx__AttributeProto *attribute = NEW(Onnx__AttributeProto);
        *attribute = (Onnx__AttributeProto){.name = (char *)it->name,
                                            .has_i = it->is_integer,
                                            .has_f = !it->is_integer,
                                            .i = it->is_integer ? (int64_t)it->value : 0,
                                            .f = (float)it->value};
        PUSH(attributes, attribute);
    }
    Onnx__NodeProto node = *call->node;
    node.attribute = attributes.at;
    node.n_attribute = (size_t)attributes.count;
    return apply_operator(&(Call){.scope = call->scope, .node = &node}, name, opset, operands);
}

Tensor *float_input(const Call *call, int position, int least_rank, int most_rank) {
    Tensor *x = input_of_rank(call, position, least_rank, most_rank);
    if (!is_float(x->type))
        fail("input %d must hold floats, not %s", position, type_name(x->type));
    return x;
}

Tensor *plus_input(const Call *call, int position, Tensor *x) {
    Tensor *other = optional_input(call, position);
    x = widened(x);
    if (!other)
        return x;
    return map(x->shape, add(element(x), cast(x->type, broadcast_element(other, x->shape))));
}

// The row's variant is the opset in which the standard operator means the same.
static Tensor *build_synonym(Call *call) {
    Tensors operands = {0};
    for (int i = 0; i < call->inputs.count; i++)
        PUSH(operands, optional_input(call, i));
    return apply_operator(call, strrchr(call->row->name, '.') + 1, call->row->variant, operands);
}

static Tensor *build_range(Call *call) {
    Tensor *step = scalar_tensor(scalar_input(call, 2, number(input(call, 0)->type, 1)));
    return apply_operator(call, "Range", 11, OPERANDS(input(call, 0), input(call, 1), step));
}

static Tensor *build_expand_dims(Call *call) {
    Tensor *axis = reshape(input(call, 1), DIMS(integer(1)));
    return apply_operator(call, "Unsqueeze", 13, OPERANDS(input(call, 0), axis));
}

const Operator synonym_operators[] = {
    {"com.microsoft.ExpandDims", build_expand_dims},
    {"com.microsoft.GatherND", build_synonym, 11},
    {"com.microsoft.GridSample", build_synonym, 16},
    {"com.microsoft.Pad", build_synonym, 11},
    {"com.microsoft.Range", build_range},
    {"com.microsoft.Trilu", build_synonym, 14},
    {0},
};
