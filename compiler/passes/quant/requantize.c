// The way from an integer sum to the next layer's codes scales, adds a bias, and divides by that
// layer's scale. Here it becomes one multiply-add, with constants that are worked out beforehand.
// As in every integer runtime, a value that lies all but on a tie may round the other way.
#include "compiler/passes/quant/narrow_operands.h"

#include "compiler/ir/evaluate.h"

static bool is_known(Expr *e) {
    return reads_only_constants(e);
}

// `e` times a positive number, which goes into the constants that `e` already has.
static Expr *scaled(Expr *e, Expr *factor) {
    if (is_known(e) || e->count != 2 || e->type != TYPE_F32)
        return mul(e, factor);
    Expr *a = e->args[0];
    Expr *b = e->args[1];
    if (e->op == OP_MUL && (is_known(a) || is_known(b)))
        return is_known(b) ? mul(a, mul(b, factor)) : mul(b, mul(a, factor));
    if (e->op != OP_ADD && e->op != OP_MIN && e->op != OP_MAX)
        return mul(e, factor);
    a = scaled(a, factor);
    b = scaled(b, factor);
    if (e->op == OP_ADD && (a->op == OP_MUL || b->op == OP_MUL)) {
        bool is_first = a->op == OP_MUL && !is_known(a);
        const Expr *product = is_first ? a : b;
        if (product->op == OP_MUL && !is_known((Expr *)product))
            return multiply_add(product->args[0], product->args[1], is_first ? b : a);
    }
    return binary(e->op, a, b);
}

static bool is_ordinary(double scale) {
    return scale > 1e-30 && scale < 1e30;
}

// A hidden scale cannot choose the code, so one that the code does not suit is refused.
static bool can_be_folded(Expr *scale) {
    if (is_constant(scale))
        return is_ordinary(scale->value.real);
    if (!weights_are_hidden() || scale->axes || !is_known(scale))
        return false;
    float value = *(const float *)tensor_data(map(NO_DIMS, scale));
    if (!is_ordinary(value))
        unsupported("with --updatable, a quantisation's scale must be from 1e-30 to 1e30, not %g",
                    value);
    return true;
}

static Expr *fold_divisor(Expr *part, void *context) {
    (void)context;
    if (part->op != OP_ROUND_WITHIN)
        return part;
    Expr *steps = part->args[0];
    if (steps->op == OP_DIV && can_be_folded(steps->args[1]))
        steps = scaled(steps->args[0], divide(like(steps, 1), steps->args[1]));
    return round_to_code(steps, part->args[1], part->args[2]);
}

// Stores each largest constant part that takes arithmetic, if it is no more than a vector.
static Expr *precompute(const Node *node, Expr *e, Table *done) {
    if (!(e->flags & HAS_LOAD) || e->op == OP_LOAD || e->type == TYPE_I64 || e->type == TYPE_BOOL)
        return e;
    Expr *result = table_get(done, e);
    if (result)
        return result;
    if (is_known(e) && __builtin_popcount(e->axes) <= 1) {
        result = stored(node, e, -1);
    } else {
        Expr **args = NEW_ARRAY(Expr *, e->count);
        for (int i = 0; i < e->count; i++)
            args[i] = precompute(node, e->args[i], done);
        result = expr_rebuild(e, args);
    }
    table_set(done, e, result);
    return result;
}

static bool sums_codes(const Node *node) {
    Exprs loads = is_compute(node) && node->term ? parts_of(node->term, OP_LOAD) : (Exprs){0};
    FOR_EACH (part, loads)
        if (is_operand_copy(part->tensor) || type_bits(part->type) == 8)
            return node->combine == OP_ADD && (node->factor || node->term->op == OP_MUL);
    return false;
}

// As a quantised Add does.
static bool combines_codes(const Node *node) {
    Exprs loads = node->kind == NODE_MAP ? loads_besides_numbers(node->value) : (Exprs){0};
    int codes = 0;
    FOR_EACH (part, loads)
        codes += is_integer(part->type) && type_bits(part->type) == 8;
    return codes > 1 && codes == loads.count;
}

static bool fold_node(Node *node, void *context) {
    (void)context;
    if (combines_codes(node))
        node->value = rewrite(&(Rewriter){fold_divisor, NULL, HAS_LOAD, {0}}, node->value);
    if (sums_codes(node))
        node->value = precompute(
            node, rewrite(&(Rewriter){fold_divisor, NULL, HAS_ACCUMULATOR, {0}}, node->value),
            &(Table){0});
    return true;
}

void fold_requantization(Graph *graph) {
    visit_nodes(graph->body, fold_node, NULL);
    prune(graph);
}
