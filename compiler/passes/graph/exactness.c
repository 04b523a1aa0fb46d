// A product is exact if its weights are a filter, not learned, or if its data are a mask. Whether
// the data are whole numbers is not asked of a filter, since a float input may hold anything.
// That exactness matters if the result reaches a discontinuity without passing a learned layer.
#include "compiler/passes/graph/exactness.h"

#include <math.h>

// ---- Filters

// Small multiples of one power of two give exact sums. Weights of one sign give an exact zero, and
// never the wrong sign. Learned weights are neither, so a few of them are enough to tell.
static bool holds_real_filter(const Tensor *tensor) {
    const double most_steps = 0x1p16, most_whole = 0x1p24;
    double least = 0, most = 0, unit = INFINITY;
    for (int64_t i = 0, count = static_count(tensor); i < count; i++) {
        double weight = scalar_read(tensor->type, tensor->data, i).real;
        if (weight == 0 || !isfinite(weight))
            continue;
        least = MIN(least, weight);
        most = MAX(most, weight);
        if (isinf(unit))
            unit = ldexp(1, ilogb(weight));
        double largest = MAX(most, -least);
        while (fmod(weight, unit) != 0 && largest <= unit * most_whole)
            unit /= 2;
        bool is_dyadic = largest <= unit * most_steps || (unit >= 1 && largest <= most_whole);
        if (!is_dyadic && least < 0 && most > 0)
            return false;
    }
    return true;
}

// Quantisation spreads learned weights over the whole range of their type.
static bool holds_integer_filter(const Tensor *tensor) {
    if (type_bits(tensor->type) > 16 || tensor->type == TYPE_BOOL)
        return true;
    int64_t half = (type_highest(tensor->type) - type_lowest(tensor->type)) / 2;
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (int64_t i = 0, count = static_count(tensor); i < count; i++) {
        int64_t code = scalar_read(tensor->type, tensor->data, i).whole;
        least = MIN(least, code);
        most = MAX(most, code);
        if (most - least > half + 1)
            return false;
    }
    return true;
}

typedef struct {
    Table judged, learned; // sets of constants
    Table masks;           // a set of tensors
    Table needs;           // the Need of each tensor, as a count
    Table products;
    bool trains; // so the state is the parameters
    bool ignores_quantisation;
} Analysis;

// A constant that is yet to be computed is judged by its sources, which costs no evaluation. A
// hidden one may be a filter.
static bool is_learned(Analysis *analysis, const Tensor *tensor, int depth) {
    enum { DEEPEST = 32 };
    if (analysis->trains && tensor->storage == STORAGE_STATE)
        return true;
    if (!tensor->is_constant || depth > DEEPEST || !table_add(&analysis->judged, tensor))
        return table_get(&analysis->learned, tensor);
    bool found = false;
    if (tensor->data) {
        found = has_visible_values(tensor) &&
                !(is_float(tensor->type) ? holds_real_filter : holds_integer_filter)(tensor);
    } else {
        Tensors sources = node_operands(tensor->producer);
        FOR_EACH (source, sources)
            found = found || is_learned(analysis, source, depth + 1);
    }
    if (found)
        table_add(&analysis->learned, tensor);
    return found;
}

static bool reads_learned(Analysis *analysis, Expr *e) {
    Exprs loads = parts_of(e, OP_LOAD);
    FOR_EACH (part, loads)
        if (is_learned(analysis, part->tensor, 0))
            return true;
    return false;
}

// ---- Masks: what is made of conditions and of single numbers alone

static bool is_mask(const Analysis *analysis, Expr *e, Table *seen) {
    if (e->type == TYPE_BOOL || is_constant(e) || !table_add(seen, e))
        return true;
    if (e->op == OP_LOAD)
        return table_get(&analysis->masks, e->tensor) ||
               (e->tensor->is_constant && static_count(e->tensor) == 1);
    for (int i = 0; i < e->count; i++)
        if (!is_mask(analysis, e->args[i], seen))
            return false;
    return e->op != OP_VARIABLE;
}

static bool makes_mask(const Analysis *analysis, const Node *node) {
    if (!is_compute(node)) {
        Tensors pieces = node->kind == NODE_CONCAT ? node_operands(node) : (Tensors){0};
        FOR_EACH (piece, pieces)
            if (!table_get(&analysis->masks, piece))
                return false;
        return pieces.count;
    }
    Table seen = {0};
    if (node->kind != NODE_MAP && is_mask(analysis, reduced_term(node), &(Table){0}))
        table_add(&seen, accumulator(reduced_term(node)->type));
    return is_mask(analysis, node->value, &seen);
}

// ---- What the readers of a value need of it

typedef enum {
    NEEDS_NOTHING,
    NEEDS_ZEROS, // it meets a pole, or the edge of a function's domain
    NEEDS_VALUES,
} Need;

// Returns whether the need has risen.
static bool raise_need(Table *needs, const void *key, int need) {
    bool rises = table_count(needs, key) < need;
    while (table_count(needs, key) < need)
        table_increment(needs, key);
    return rises;
}

static Need need_of_operand(const Expr *e, int position, Need need) {
    if (!is_float(e->args[position]->type))
        return NEEDS_NOTHING; // whatever made an integer of a float has its own need
    if (!is_float(e->type))
        return NEEDS_VALUES;
    switch (e->op) {
    case OP_FLOOR:
    case OP_CEIL:
    case OP_RINT:
    case OP_MOD: return NEEDS_VALUES;
    case OP_DIV: return position == 1 ? MAX(need, NEEDS_ZEROS) : need;
    case OP_SQRT:
    case OP_LOG:
    case OP_POW: return MAX(need, NEEDS_ZEROS);
    case OP_EXP: return need == NEEDS_ZEROS ? NEEDS_NOTHING : need;
    default: return need;
    }
}

// The scale of a dynamic quantisation, which is 1 if the two ends of its range are equal.
static bool is_dynamic_scale(const Expr *e) {
    const Expr *test = e->op == OP_SELECT ? e->args[0] : NULL;
    return test && test->op == OP_EQUAL && !is_constant(test->args[0]) &&
           !is_constant(test->args[1]) && is_value(e->args[1], 1) && e->args[2]->op == OP_DIV;
}

// A quantisation makes zero of anything tiny.
static bool quantises(const Expr *e) {
    return e->op == OP_RINT || e->op == OP_ROUND_WITHIN || is_dynamic_scale(e);
}

// `parts` gains the need of each part, plus one so that it also tells which have been visited.
static void pass_need(Analysis *analysis, Expr *e, Need need, Table *parts) {
    if (!(e->flags & (HAS_LOAD | HAS_ACCUMULATOR)) || !raise_need(parts, e, (int)need + 1))
        return;
    if (e->op == OP_LOAD)
        raise_need(&analysis->needs, e->tensor, (int)need);
    if (analysis->ignores_quantisation && quantises(e))
        return;
    for (int i = 0; i < e->count; i++)
        pass_need(analysis, e->args[i], need_of_operand(e, i, need), parts);
}

static void visit_compute(Analysis *analysis, const Node *node) {
    Table parts = {0};
    pass_need(analysis, node->value, (Need)table_count(&analysis->needs, result_of(node)), &parts);
    if (node->kind == NODE_MAP)
        return;
    Expr *term = reduced_term(node);
    Need need = (Need)MAX(table_count(&parts, accumulator(term->type)) - 1, 0);
    bool is_exact = need && !reads_learned(analysis, term);
    if (node->kind == NODE_CONTRACT &&
        (is_exact || (need && is_mask(analysis, node->term, &(Table){0}))))
        table_add(&analysis->products, result_of(node));
    pass_need(analysis, term, is_exact ? need : NEEDS_NOTHING, &parts);
}

static void need_all(Analysis *analysis, Tensors tensors, Need need) {
    FOR_EACH (tensor, tensors)
        raise_need(&analysis->needs, tensor, (int)need);
}

// Readers come before what they read. A later trip of a loop, a program and the host may do
// anything.
static void visit_backwards(Analysis *analysis, const Region *region) {
    for (int i = region->nodes.count - 1; i >= 0; i--) {
        const Node *node = region->nodes.at[i];
        if (is_compute(node))
            visit_compute(analysis, node);
        else
            need_all(analysis, node_operands(node),
                     node->kind == NODE_CONCAT
                         ? (Need)table_count(&analysis->needs, result_of(node))
                         : NEEDS_VALUES);
        FOR_EACH (inner, regions_of(node)) {
            FOR_EACH (yield, inner->yields)
                raise_need(&analysis->needs, yield,
                           node->kind == NODE_IF
                               ? table_count(&analysis->needs, node->results.at[yield_index])
                               : NEEDS_VALUES);
            visit_backwards(analysis, inner);
        }
    }
}

static Table find_products(const Graph *graph, bool ignores_quantisation) {
    Analysis analysis = {.trains = graph->training, .ignores_quantisation = ignores_quantisation};
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes)
        if (makes_mask(&analysis, node))
            table_add(&analysis.masks, result_of(node));
    FOR_EACH (state, graph->states)
        raise_need(&analysis.needs, graph->body->yields.at[state.output], NEEDS_VALUES);
    visit_backwards(&analysis, graph->body);
    return analysis.products;
}

Table find_exact_products(const Graph *graph) {
    return find_products(graph, false);
}

Table find_products_with_tiny_terms(const Graph *graph) {
    return find_products(graph, true);
}
