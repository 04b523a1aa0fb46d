// For a machine whose floats are slow or emulated: the layers of a quantised network compute only
// with integers. Products already sum integers. Here pools do too, and all requantise in fixed
// point.
#include "compiler/passes/quant/fixed_point.h"
#include "compiler/passes/quant/narrow_operands.h"

// A sum, a maximum or a minimum of dequantised codes is that of the codes, scaled once.
static void pool_codes(Node *node) {
    Expr *term = node->term;
    Expr *inside = boolean(true);
    if (term->op == OP_SELECT && term->args[2] == identity_of(node->combine, term->type)) {
        inside = term->args[0];
        term = term->args[1];
    }
    Coded coded;
    if (node->combine == OP_MUL || !find_codes(term, &coded) || !is_integer(coded.code->type) ||
        (coded.zero && coded.zero->type != TYPE_I32) || uses_reduction(coded.scale))
        return;
    Expr *scale = coded.scale ? coded.scale : like(term, 1);
    Expr *code = choose_guarded(coded.inside, centred_code(coded, TYPE_I32), number(TYPE_I32, 0));
    if (node->combine == OP_ADD
            ? (double)element_count(node->extents)->hi * MAX(-(double)code->lo, (double)code->hi) >
                  INT32_MAX
            : !is_positive(node, scale))
        return;
    Expr *total = mul(cast(TYPE_F32, accumulator(TYPE_I32)), scale);
    // An empty maximum is -infinity, which only a code would not show.
    if (node->combine != OP_ADD && !is_integer(node->value->type))
        return;
    node->value = replace(node->value, accumulator(TYPE_F32), total);
    node->term = choose_guarded(inside, code, identity_of(node->combine, TYPE_I32));
}

static bool convert_node(Node *node, void *context) {
    (void)context;
    if (!is_compute(node) || !is_kernel(node))
        return true;
    if (node->kind == NODE_REDUCE) {
        node->term = in_fixed_point(node, node->term);
        if (node->term->type == TYPE_F32)
            pool_codes(node);
    }
    node->value = in_fixed_point(node, node->value);
    return true;
}

void requantize_in_integers(Graph *graph, const PassSettings *settings) {
    if (!settings->machine->has_slow_floats)
        return;
    visit_nodes(graph->body, convert_node, NULL);
    prune(graph);
}

static bool quantize_pieces(Node *node, void *context) {
    (void)context;
    if (node->kind != NODE_MAP || !parts_of(node->value, OP_ROUND_WITHIN).count)
        return true;
    Dims shape = result_of(node)->shape;
    Exprs loads = parts_of(node->value, OP_LOAD);
    const Tensor *floats = loads.count == 1 ? copied_by(loads.at[0], shape) : NULL;
    if (!floats || !floats->producer || floats->producer->kind != NODE_CONCAT ||
        floats->type != TYPE_F32 || replace(node->value, loads.at[0], accumulator(TYPE_F32))->axes)
        return true;
    Tensors pieces = floats->producer->operands;
    FOR_EACH (piece, pieces)
        if (!source_of_copy(piece))
            return true;
    Node *joined = new_node(NODE_CONCAT);
    Tensor *codes = add_result(joined, node->value->type, shape);
    FOR_EACH (piece, pieces)
        add_piece(joined, codes, piece->origin,
                  map(piece->shape, replace(node->value, loads.at[0], piece->producer->value)));
    PUSH(joined->region->nodes, joined);
    settle_constancy(joined);
    node->value = load(codes, index_over(shape));
    return true;
}

void quantize_before_concats(Graph *graph, const PassSettings *settings) {
    if (!settings->machine->has_slow_floats)
        return;
    visit_nodes(graph->body, quantize_pieces, NULL);
    prune(graph);
}
