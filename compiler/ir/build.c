// The primitives that compute tensors.
#include "compiler/ir/build.h"

#include "compiler/ir/evaluate.h"

Cursor *cursor(void) {
    static const char key;
    return session_singleton(&key, sizeof(Cursor));
}

Node *new_node(NodeKind kind) {
    Node *node = NEW(Node);
    *node = (Node){.kind = kind,
                   .region = cursor()->region,
                   .label = cursor()->label,
                   .origins = cursor()->origins};
    return node;
}

Node *append_node(NodeKind kind) {
    Node *node = new_node(kind);
    PUSH(node->region->nodes, node);
    return node;
}

Tensor *add_result(Node *node, Type type, Dims shape) {
    Tensor *result = new_tensor(type, shape);
    result->producer = node;
    PUSH(node->results, result);
    return result;
}

// A piece never becomes a weight by itself, so it is not marked as constant even if it is.
static bool depends_only_on_constants(const Node *node) {
    Exprs exprs = node_exprs(node);
    FOR_EACH (e, exprs)
        if (e->flags & (HAS_INPUT_DIM | HAS_SYMBOL))
            return false;
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        if (operand->whole == result_of(node) ? !depends_only_on_constants(operand->producer)
                                              : !operand->is_constant)
            return false;
    return dims_are_static(result_of(node)->shape) && dims_are_static(node_extents(node));
}

void settle_constancy(Node *node) {
    // A very long reduction is left to the generated code, which is far faster than the evaluator.
    const double most_folded_terms = 0x1p34;
    result_of(node)->is_constant =
        depends_only_on_constants(node) &&
        (node->kind == NODE_MAP || evaluation_steps(node) <= most_folded_terms);
}

static Tensor *finish_compute(Node *node, Dims shape) {
    Tensor *result = add_result(node, node->value->type, shape);
    settle_constancy(node);
    return result;
}

Tensor *map(Dims shape, Expr *value) {
    Node *node = append_node(NODE_MAP);
    node->value = value;
    // Moving data is not worth a word in a kernel's name.
    if (value->op == OP_LOAD || !(value->flags & HAS_LOAD))
        node->label = NULL;
    return finish_compute(node, shape);
}

static Expr *unrolled(Op combine, Dims extents, Expr *term) {
    Expr *total = identity_of(combine, term->type);
    for (int64_t step = 0; step < element_count(extents)->lo; step++) {
        Dims at = unflatten_index(integer(step), extents);
        AxisValues values = {0};
        for (int axis = 0; axis < at.rank; axis++)
            values.at[MAX_RANK + axis] = at.at[axis];
        Expr *next = substitute(term, &values);
        total = step ? binary(combine, total, next) : next;
    }
    return total;
}

Tensor *reduce(Op combine, Dims shape, Dims extents, Expr *term) {
    // Short integer reductions are usually over shapes, and must be transparent.
    Expr *count = element_count(extents);
    if (is_constant(count) && count->lo <= (is_float(term->type) ? 1 : MAX_RANK))
        return map(shape, unrolled(combine, extents, term));
    return reduce_in_loop(combine, shape, extents, term);
}

Tensor *reduce_in_loop(Op combine, Dims shape, Dims extents, Expr *term) {
    Node *node = append_node(NODE_REDUCE);
    node->combine = combine;
    node->extents = extents;
    node->term = cast(type_carrier(term->type), term);
    node->value = cast(term->type, accumulator(node->term->type));
    return finish_compute(node, shape);
}

Tensor *contract(Dims shape, Dims extents, Expr *data, Expr *weights) {
    Expr *product = mul(data, weights);
    if (data->op != OP_LOAD || weights->op != OP_LOAD || type_bits(product->type) < 32)
        return reduce(OP_ADD, shape, extents, product);
    Node *node = append_node(NODE_CONTRACT);
    node->combine = OP_ADD;
    node->extents = extents;
    node->term = data;
    node->factor = weights;
    node->value = accumulator(product->type);
    return finish_compute(node, shape);
}

Tensor *move_axis(Tensor *tensor, int from, int to) {
    if (from == to)
        return tensor;
    Dims shape = dims_move(tensor->shape, from, to);
    return map(shape, load(tensor, dims_move(index_over(shape), to, from)));
}

Tensor *fresh_copy(Tensor *tensor) {
    Tensor *copy = map(tensor->shape, load(tensor, index_over(tensor->shape)));
    copy->layout.is_fixed = true;
    copy->is_constant = false;
    return copy;
}

void add_piece(Node *node, Tensor *whole, Dims origin, Tensor *piece) {
    piece->whole = whole;
    piece->origin = origin;
    piece->is_constant = false;
    PUSH(node->operands, piece);
}
