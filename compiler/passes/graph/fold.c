// Constant folding, and the folding of scales into weights.
#include "compiler/passes/graph/exactness.h"
#include "compiler/passes/passes.h"

void make_weight(Tensor *tensor) {
    ASSERT(tensor->is_constant);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        ASSERT(tensor->layout.order[axis] == axis);
    tensor->storage = STORAGE_WEIGHTS;
    tensor->layout.is_fixed = true;
}

// The bytes of the weights behind a node. `stored` has them for each constant that stays a
// computation.
static int64_t bytes_behind(const Node *node, const Table *stored) {
    int64_t bytes = 0;
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands) {
        const Expr *known = table_get(stored, operand);
        bytes += operand->whole == result_of(node) ? bytes_behind(operand->producer, stored)
                                                   : (known ? known : tensor_bytes(operand))->lo;
    }
    return bytes;
}

static bool fold_node(Node *node, void *stored) {
    enum { ALWAYS_FOLDED_BYTES = 1 << 16 };
    if (!node->results.count || !result_of(node)->is_constant)
        return true;
    int64_t source_bytes = bytes_behind(node, stored);
    bool grows = tensor_bytes(result_of(node))->lo > MAX(source_bytes, ALWAYS_FOLDED_BYTES);
    if (grows)
        table_set(stored, result_of(node), integer(source_bytes));
    else
        make_weight(result_of(node));
    return grows;
}

void fold_constants(Graph *graph) {
    visit_nodes(graph->body, fold_node, &(Table){0});
    prune(graph);
}

static bool is_constant_over(Expr *e, unsigned axes) {
    return !(e->axes & ~axes) && reads_only_constants(e);
}

// The one operation of the epilogue that takes `e` as an operand, or NULL if there are several.
static Expr *only_user(Expr *value, const Expr *e) {
    if (value == e)
        return NULL;
    Expr *holder = NULL;
    for (int i = 0; i < value->count; i++) {
        if (!expr_contains(value->args[i], e))
            continue;
        if (holder)
            return NULL;
        holder = value->args[i];
    }
    return holder == e ? value : holder ? only_user(holder, e) : NULL;
}

static Expr *other_operand(const Expr *e, const Expr *operand) {
    return e->args[e->args[0] == operand];
}

// Moves the scale of (sum + bias) * scale into the weights, and into the bias if there is one.
static bool fold_scale(Node *node) {
    Expr *sum = accumulator(node->term->type);
    Expr *scaled = sum;
    Expr *product = only_user(node->value, sum);
    Expr *bias = NULL;
    unsigned weight_axes = node->factor->axes & ((1U << MAX_RANK) - 1);
    if (product && product->op == OP_ADD &&
        is_constant_over(other_operand(product, sum), weight_axes)) {
        bias = other_operand(product, sum);
        scaled = product;
        product = only_user(node->value, scaled);
    }
    if (!product || product->op != OP_MUL ||
        !is_constant_over(other_operand(product, scaled), weight_axes))
        return false;
    Expr *scale = other_operand(product, scaled);
    node->factor = mul(node->factor, scale);
    node->value = replace(node->value, product, bias ? add(sum, mul(bias, scale)) : sum);
    return true;
}

static bool fold_scales_of(Node *node, void *exact) {
    if (node->kind == NODE_CONTRACT && is_float(node->term->type) &&
        reads_only_constants(node->factor) && !widens_factor(node) &&
        !table_get(exact, result_of(node)))
        while (fold_scale(node))
            continue;
    return true;
}

void fold_scales(Graph *graph) {
    Table exact = find_exact_products(graph);
    visit_nodes(graph->body, fold_scales_of, &exact);
}
