// The Gradient operator. Its attributes name a part of the graph: from the tensors `xs` and `zs` to
// the tensor `y`. It gives the gradient of the sum of y for each of `xs`, at its own inputs.
#include "compiler/gradient/gradient.h"
#include "compiler/onnx/ops/common.h"

// The nodes that lead from the `given` names to `y`, in order.
static Body part_between(const Body *whole, Strings given, const char *y) {
    Table is_given = {0};
    Table is_needed = {0};
    FOR_EACH (name, given)
        table_set_named(&is_given, name, name);
    Body part = {NEW_ARRAY(Onnx__NodeProto *, whole->node_count) + whole->node_count,
                 .whole = whole};
    PUSH(part.outputs, y);
    table_set_named(&is_needed, y, y);
    for (size_t i = whole->node_count; i-- > 0;) {
        Onnx__NodeProto *node = NEW(Onnx__NodeProto);
        *node = *whole->nodes[i];
        node->output = NEW_ARRAY(char *, node->n_output);
        bool is_wanted = false;
        for (size_t k = 0; k < node->n_output; k++) {
            char *name = whole->nodes[i]->output[k];
            bool is_replaced = table_get_named(&is_given, name);
            is_wanted |= *name && !is_replaced && table_get_named(&is_needed, name);
            node->output[k] = is_replaced ? (char *)format("%s, as it was", name) : name;
        }
        if (!is_wanted)
            continue;
        Strings reads = {0};
        append_reads(node, &reads);
        FOR_EACH (name, reads)
            table_set_named(&is_needed, name, name);
        *--part.nodes = node;
        part.node_count++;
    }
    return part;
}

// Whether the model has computed `y` already, from the very inputs that this node is given.
static bool is_computed(const Call *call, Strings given, const char *y) {
    FOR_EACH (name, given) {
        const Value *value = input_value(call, name_index);
        if (!same_text(name, call->node->input[name_index]) || !value->tensor ||
            value->tensor->storage != STORAGE_INPUT)
            return false;
    }
    return !call->scope->outer && !call->scope->caller && table_get_named(&call->scope->values, y);
}

static Tensor *build_gradient(Call *call) {
    required_attribute(call, "xs");
    required_attribute(call, "y");
    const char *y = string_attribute(call, "y", "");
    Strings given = strings_attribute(call, "xs");
    int count = given.count;
    Strings constants = strings_attribute(call, "zs");
    FOR_EACH (name, constants)
        PUSH(given, name);
    if (call->inputs.count != given.count || call->outputs.count > count)
        fail("'xs' and 'zs' name %d and %d tensors, but the node has %d inputs and %d outputs",
             count, constants.count, call->inputs.count, call->outputs.count);
    if (call->scope->depth == MAX_NESTING)
        fail("'%s' depends on its own gradient, or gradients are nested too deep", y);

    bool reuses = is_computed(call, given, y);
    Scope *scope = scope_within(call->scope);
    scope->depth++;
    Tensors sources = {0};
    FOR_EACH (name, given) {
        Value *value = input_value(call, name_index);
        if (name_index < call->outputs.count && wants_output(call, name_index)) {
            Tensor *x = input(call, name_index);
            if (!is_float(x->type))
                fail("'%s' is %s, but only floats have a gradient", name, type_name(x->type));
            PUSH(sources, reuses ? x : as_source(x));
            value = tensor_value(LAST(sources));
        }
        define_value(scope, name, value);
    }
    Body part = part_between(call->scope->body, given, y);
    const Value *result = reuses ? find_value(scope, y) : lower_body(scope, &part).at[0];
    if (!result || !result->tensor || result->present || !is_float(result->tensor->type))
        fail("'%s' is not a tensor of floats", y);

    Tensor *results[] = {result->tensor};
    Tensors gradients = differentiate((Tensors){results, 1}, (Tensors){0}, sources);
    for (int i = 0, taken = 0; i < call->outputs.count; i++) {
        if (!wants_output(call, i))
            continue;
        const Tensor *x = input(call, i);
        Tensor *gradient = gradients.at[taken++];
        set_output(call, i,
                   gradient ? cast_tensor(x->type, gradient) : map(x->shape, number(x->type, 0)));
    }
    return NULL;
}

const Operator gradient_operators[] = {
    {"ai.onnx.preview.training.Gradient", build_gradient},
    {0},
};
