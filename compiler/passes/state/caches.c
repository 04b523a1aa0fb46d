// Lets contractions read a cache where it lies. Whatever else stood between the two, a scale or a
// packing copy, would pass over the whole cache for each new token.
#include "compiler/passes/passes.h"

static bool is_cache(const Tensor *tensor) {
    return tensor->storage == STORAGE_STATE && tensor->whole;
}

// The load from a cache that `e` only converts and scales, or NULL. Multiplies `*scale` likewise.
static Expr *scaled_cache(Expr *e, Expr **scale) {
    if (!is_float(e->type))
        return NULL;
    if (e->op == OP_LOAD) {
        const Node *producer = e->tensor->producer;
        if (!is_true(load_guard(e)))
            return NULL;
        if (is_cache(e->tensor))
            return e;
        return producer && producer->kind == NODE_MAP ? scaled_cache(inline_load(e), scale) : NULL;
    }
    if (e->op == OP_CAST) {
        Expr *source = scaled_cache(e->args[0], scale);
        bool loses_nothing = source && (e->type == source->type || e->type == (*scale)->type) &&
                             type_bits(e->type) >= type_bits(source->type);
        return loses_nothing ? source : NULL;
    }
    if (e->op != OP_MUL && e->op != OP_DIV)
        return NULL;
    int uniform = e->op == OP_DIV || e->args[0]->axes;
    if (e->args[uniform]->axes)
        return NULL;
    *scale = binary(e->op, *scale, cast((*scale)->type, e->args[uniform]));
    return scaled_cache(e->args[!uniform], scale);
}

static bool expose_cache_to(Node *node, void *context) {
    (void)context;
    if (node->kind != NODE_CONTRACT)
        return true;
    Expr *scale = like(node->factor, 1);
    Expr *source = scaled_cache(node->factor, &scale);
    if (source) {
        Expr *sum = accumulator(scale->type);
        node->factor = cast(scale->type, source);
        node->value = replace(node->value, sum, mul(sum, scale));
    }
    return true;
}

void expose_caches(Graph *graph) {
    visit_nodes(graph->body, expose_cache_to, NULL);
    prune(graph);
}

static const Expr *cache_load(const Node *node) {
    const Expr *factor = node->kind == NODE_CONTRACT ? node->factor : NULL;
    factor = factor && factor->op == OP_CAST ? factor->args[0] : factor;
    return factor && factor->op == OP_LOAD && is_cache(factor->tensor) ? factor : NULL;
}

// The one axis of the cache along which the contraction's columns run, or -1.
static int axis_of_columns(const Node *node, const Expr *source) {
    int found = -1;
    for (int axis = 0; axis < source->tensor->shape.rank; axis++) {
        if (!uses_axis(source->args[axis], column_axis(node)))
            continue;
        if (found >= 0)
            return -1;
        found = axis;
    }
    return found;
}

static bool reads_tokens_as_columns(const Node *node, const Expr *source, int token_axis) {
    return axis_of_columns(node, source) == token_axis &&
           is_variable(source->args[token_axis], VARIABLE_AXIS);
}

void lay_out_caches(Graph *graph) {
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (state, graph->states) {
        Tensor *buffer = graph->inputs.at[state.input].tensor->whole;
        int votes = 0;
        FOR_EACH (node, nodes) {
            const Expr *source = cache_load(node);
            if (source && source->tensor->whole == buffer)
                votes += reads_tokens_as_columns(node, source, state.axis) ? 1 : -1;
        }
        if (votes > 0 && state.axis < buffer->shape.rank - 1) {
            buffer->layout.has_panels = true;
            buffer->layout.panel_axis = state.axis;
        }
    }
}

bool reads_cache_in_place(const Node *node) {
    const Expr *source = cache_load(node);
    if (!source)
        return false;
    const Tensor *buffer = source->tensor->whole;
    if (buffer->layout.has_panels)
        return reads_tokens_as_columns(node, source, buffer->layout.panel_axis);
    int columns = column_axis(node);
    int axis = axis_of_columns(node, source);
    Expr *column = axis_variable(columns, result_of(node)->shape.at[columns]);
    return axis == buffer->shape.rank - 1 && !uses_axis(sub(source->args[axis], column), columns);
}
