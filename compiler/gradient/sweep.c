// The two walks of reverse-mode differentiation. The first goes forwards, and marks the tensors
// that depend on a source. The second goes backwards: when it comes to a node, all readers of its
// results have added to their gradients, and the node's rule passes those on to its operands.
#include "compiler/gradient/sweep.h"

#include <string.h>

bool is_active(const Sweep *sweep, const Tensor *tensor) {
    return table_get(sweep->active, tensor);
}

static void append_inputs(const Node *node, Tensors *inputs) {
    const Derivative *stated = node->results.count == 1 ? result_of(node)->derivative : NULL;
    Tensors operands = stated ? (Tensors){0} : node_operands(node);
    if (stated && stated->rule)
        PUSH(*inputs, stated->input);
    FOR_EACH (operand, operands)
        if (is_float(operand->type))
            PUSH(*inputs, operand);
    FOR_EACH (region, regions_of(node))
        FOR_EACH (inner, region->nodes)
            append_inputs(inner, inputs);
}

Tensors differentiable_inputs(const Node *node) {
    Tensors inputs = {0};
    append_inputs(node, &inputs);
    return inputs;
}

static bool reads_active(const Table *active, const Node *node) {
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        if (table_get(active, operand))
            return true;
    Exprs exprs = node_exprs(node);
    FOR_EACH (e, exprs) {
        Exprs variables = e->flags & HAS_SYMBOL ? parts_of(e, OP_VARIABLE) : (Exprs){0};
        FOR_EACH (variable, variables)
            if (table_get(active, variable))
                return true;
    }
    return false;
}

// Makes each of the first results active if its counterpart is. Returns whether that is news.
static bool inherit(Table *active, Tensors results, Tensors from, int count) {
    bool is_news = false;
    for (int i = 0; i < count; i++)
        is_news |= table_get(active, from.at[i]) && table_add(active, results.at[i]);
    return is_news;
}

static void mark_node(Table *active, const Node *node) {
    int carried = node->kind == NODE_LOOP ? node->operands.count : 0;
    inherit(active, node->results, node->operands, carried);
    FOR_EACH (region, regions_of(node)) {
        do
            mark_active(active, region->nodes);
        while (inherit(active, node->results, region->yields, carried));
        inherit(active, node->results, region->yields, node->results.count);
    }
    if (regions_of(node).count)
        return;
    bool depends = reads_active(active, node);
    if (depends && node->kind == NODE_DIM && is_float(node->dim.symbol->type))
        table_set(active, node->dim.symbol, node->dim.value);
    FOR_EACH (result, node->results) {
        const Derivative *stated = result->derivative;
        if (stated ? stated->rule && table_get(active, stated->input)
                   : depends && is_float(result->type))
            table_add(active, result);
    }
}

void mark_active(Table *active, Nodes nodes) {
    FOR_EACH (node, nodes) {
        mark_node(active, node);
        FOR_EACH (result, regions_of(node).count ? node->results : (Tensors){0})
            if (result->derivative && table_get(active, result->derivative->input))
                table_add(active, result);
    }
}

Tensor *zero_gradient(const Tensor *tensor) {
    return map(tensor->shape, number(type_carrier(tensor->type), 0));
}

Tensor *with_shape(Tensor *tensor, Dims shape) {
    return dims_equal(tensor->shape, shape) ? tensor : map(shape, load(tensor, index_over(shape)));
}

typedef struct {
    Sweep *sweep;
    Node *node;
} Visit;

static void apply_rule(void *context) {
    Sweep *sweep = ((Visit *)context)->sweep;
    Node *node = ((Visit *)context)->node;
    bool is_needed = false;
    FOR_EACH (result, node->results) {
        const Derivative *stated = result->derivative;
        Tensor *gradient = gradient_of(sweep, result);
        is_needed |= gradient && !stated;
        if (gradient && stated && stated->rule && is_active(sweep, stated->input))
            apply_stated_rule(sweep, result, gradient);
    }
    if (!is_needed)
        return;
    if (node->kind == NODE_IF)
        differentiate_branch(sweep, node);
    else if (node->kind == NODE_LOOP)
        differentiate_loop(sweep, node);
    else if (reads_active(sweep->active, node))
        differentiate_primitive(sweep, node);
}

static const char *backward_label(const char *label) {
    return !label || strstr(label, "_grad") ? label : format("%s_grad", label);
}

void sweep_nodes(Sweep *sweep, Nodes nodes) {
    Cursor outside = *cursor();
    // The rules insert nodes into the list.
    Nodes order = {0};
    for (int i = nodes.count - 1; i >= 0; i--)
        PUSH(order, nodes.at[i]);
    FOR_EACH (node, order) {
        *cursor() = (Cursor){outside.region, backward_label(node->label), node->origins};
        if (node->origins.count)
            with_context(LAST(node->origins), apply_rule, &(Visit){sweep, node});
        else
            apply_rule(&(Visit){sweep, node});
    }
    *cursor() = outside;
}

Tensors differentiate(Tensors results, Tensors seeds, Tensors sources) {
    Sweep sweep = {NEW(Table)};
    FOR_EACH (source, sources)
        if (is_float(source->type))
            table_add(sweep.active, source);
    Nodes forward = {0};
    FOR_EACH (node, cursor()->region->nodes)
        PUSH(forward, node);
    mark_active(sweep.active, forward);
    // Loops add nodes to the forward pass, so this unused one tells where it ends.
    const Node *boundary = scalar_tensor(boolean(false))->producer;
    FOR_EACH (result, results) {
        Tensor *seed = seeds.count ? seeds.at[result_index] : NULL;
        Type type = type_carrier(result->type);
        if (is_active(&sweep, result))
            add_gradient(&sweep, result,
                         seed ? cast_tensor(type, seed) : map(result->shape, number(type, 1)));
    }
    sweep_nodes(&sweep, forward);
    Tensors gradients = {0};
    FOR_EACH (source, sources)
        PUSH(gradients, gradient_of(&sweep, source));
    recompute_cheap_tensors(cursor()->region, boundary);
    return gradients;
}

static Tensor *unchanged(const Derivative *it, Tensor *result, Tensor *gradient) {
    (void)it;
    (void)result;
    return gradient;
}

Tensor *as_source(Tensor *tensor) {
    Tensor *copy = map(tensor->shape, element(tensor));
    // Only a copy of fixed layout is sure to stay one, as a tensor that is no constant has to.
    copy->layout.is_fixed = copy->is_constant;
    copy->is_constant = false;
    return with_derivative(copy, (Derivative){unchanged, tensor});
}

Tensor *gradient_of_sum(Tensor *x, Dims shape, Dims extents, Expr *term) {
    Sweep sweep = {NEW(Table)};
    table_add(sweep.active, x);
    pull_back(&sweep, shape, extents, term, number(type_carrier(term->type), 1));
    Tensor *gradient = gradient_of(&sweep, x);
    return gradient ? gradient : zero_gradient(x);
}
