// The rule for each primitive that computes a tensor. Most find the gradient of one term of their
// formula, as a seed, and leave the rest to the chain rule and to the stores.
#include "compiler/gradient/formulas.h"
#include "compiler/gradient/sweep.h"
#include "compiler/tensorlib/convolution.h"

// A formula over a shape and extents, and the gradient of its value.
typedef struct {
    Dims shape, extents;
    Expr *formula, *seed;
    Expr *stored;   // see formulas.h
    bool is_masked; // the seed is zero where a later node leaves the value unused
} Pullback;

static Expr *load_behind(Expr *part, void *active) {
    return part->op == OP_VARIABLE && table_get(active, part) ? table_get(active, part) : part;
}

// What is unused must not count, even where its derivative is infinite or NaN.
static Expr *without_leak(Expr *value, Expr *seed) {
    Exprs loads = parts_of(value, OP_LOAD);
    FOR_EACH (part, loads)
        if (part != seed && is_float(part->type))
            return choose(both(equal(seed, like(seed, 0)), differ(value, value)), like(value, 0),
                          value);
    return value;
}

static void pull(Sweep *sweep, Pullback it) {
    Expr *formula = rewrite(&(Rewriter){load_behind, sweep->active, HAS_SYMBOL}, it.formula);
    Partials partials = partial_derivatives(formula, it.seed, it.stored, sweep->active);
    FOR_EACH (partial, partials) {
        Expr *value = it.is_masked ? without_leak(partial.value, it.seed) : partial.value;
        Store store = store_through(partial.load, it.shape, it.extents, value, NULL);
        store.is_masked = it.is_masked || partial.is_masked;
        add_store(sweep, store);
    }
}

void pull_back(Sweep *sweep, Dims shape, Dims extents, Expr *formula, Expr *seed) {
    pull(sweep, (Pullback){shape, extents, formula, seed});
}

void apply_stated_rule(Sweep *sweep, Tensor *result, Tensor *gradient) {
    const Derivative *it = result->derivative;
    Tensor *passed = it->rule(it, result, gradient);
    // A softmax of nothing but masked scores is NaN, which models then replace.
    if (has_masked_gradient(sweep, result) && dims_equal(passed->shape, result->shape))
        passed = map(passed->shape, without_leak(element(passed), element(gradient)));
    add_gradient(sweep, it->input, passed);
}

// ---- Products and extremes, of a reduction or of a scatter

static Expr *is_zero(Expr *x) {
    return equal(x, like(x, 0));
}

static Expr *unless_zero(Expr *x) {
    return choose(is_zero(x), like(x, 1), x);
}

// The product of all factors but `x`, from that of the ones that are not zero, and the others'
// count.
static Expr *product_of_others(Expr *x, Expr *product, Expr *zeros) {
    return choose(equal(zeros, cast(zeros->type, is_zero(x))), divide(product, unless_zero(x)),
                  like(x, 0));
}

static void differentiate_reduce(Sweep *sweep, const Node *node, Tensor *gradient) {
    Tensor *result = result_of(node);
    Expr *term = node->term;
    Pullback it = {result->shape, node->extents, term, element(gradient),
                   .is_masked = has_masked_gradient(sweep, result)};
    if (node->combine == OP_MUL) {
        Tensor *product = reduce(OP_MUL, it.shape, it.extents, unless_zero(term));
        Tensor *zeros = reduce(OP_ADD, it.shape, it.extents, cast(term->type, is_zero(term)));
        it.seed = mul(it.seed, product_of_others(term, element(product), element(zeros)));
    } else if (node->combine != OP_ADD) {
        // Terms that tie share the gradient.
        Expr *wins = equal(term, cast(term->type, element(result)));
        Tensor *ties = reduce(OP_ADD, it.shape, it.extents, cast(term->type, wins));
        it.seed = element(map(it.shape, divide(it.seed, element(ties))));
        it.formula = choose(wins, term, like(term, 0));
    }
    pull(sweep, it);
}

Tensor *gradient_of_first_maximum(const Derivative *it, Tensor *result, Tensor *gradient) {
    Type type = gradient->type;
    Expr *term = it->formula;
    // Positions are floats, so that they share vectors with the values.
    Type counting = element_count(it->sizes)->hi < 1 << 24 ? type : TYPE_I64;
    Expr *position = cast(counting, flatten_index(reduction_over(it->sizes), it->sizes));
    Tensor *first = reduce(OP_MIN, result->shape, it->sizes,
                           choose(equal(term, element(result)), position, highest(counting)));
    return gradient_of_sum(it->input, result->shape, it->sizes,
                           choose(equal(position, element(first)),
                                  mul(cast(type, term), element(gradient)), number(type, 0)));
}

// ---- Contractions

static void differentiate_contract(Sweep *sweep, const Node *node, Tensor *gradient) {
    Dims shape = result_of(node)->shape;
    Expr *seed = element(gradient);
    // Each operand keeps its role, so the vectors run along the same axes as before.
    add_store(sweep, store_through(node->factor, shape, node->extents, node->term, seed));
    if (!is_active(sweep, node->term->tensor))
        return;
    Tensor *of_input =
        node->convolution ? convolution_input_gradient(node->convolution, gradient) : NULL;
    if (of_input)
        add_gradient(sweep, node->convolution->x, of_input);
    else
        add_store(sweep, store_through(node->term, shape, node->extents, seed, node->factor));
}

// ---- Scans

static Tensor *scan_like(const ScanNode *it, Op combine, Dims shape, Expr *term, bool backwards) {
    return scan(combine, map(shape, term), it->axis, it->exclusive, it->reverse != backwards);
}

// Up to the first zero, a running product can be divided by its factor. That zero's own gradient
// comes from the product without it, and later factors have none.
static Expr *through_running_product(const ScanNode *it, Tensor *result, Expr *g) {
    Dims shape = result->shape;
    Expr *x = cast(g->type, it->term);
    Tensor *zeros =
        scan(OP_ADD, map(shape, cast(g->type, is_zero(x))), it->axis, true, it->reverse);
    Expr *is_early = is_zero(element(zeros));
    Tensor *without = scan_like(it, OP_MUL, shape, choose(is_early, unless_zero(x), x), false);
    Tensor *at_zero = scan_like(it, OP_ADD, shape, mul(g, element(without)), true);
    Tensor *before = scan_like(it, OP_ADD, shape, mul(g, cast(g->type, element(result))), true);
    return choose(is_early, choose(is_zero(x), element(at_zero), divide(element(before), x)),
                  like(x, 0));
}

static void differentiate_scan(Sweep *sweep, const Node *node, Tensor *gradient) {
    const ScanNode *it = &node->scan;
    Dims shape = gradient->shape;
    if (it->combine != OP_ADD && it->combine != OP_MUL)
        unsupported("a running %s has no gradient", op_name(it->combine));
    Expr *seed = it->combine == OP_ADD
                     ? element(scan_like(it, OP_ADD, shape, element(gradient), true))
                     : through_running_product(it, result_of(node), element(gradient));
    pull_back(sweep, shape, NO_DIMS, it->term, seed);
}

// ---- Scatters

// The same scatter, of other values.
static Tensor *scatter_like(const Node *node, Op combine, Expr *initial, Expr *update) {
    const ScatterNode *it = &node->scatter;
    return scatter_updates(combine, map(result_of(node)->shape, initial), it->target,
                           map(it->extents, update), it->ordered_axes);
}

static void differentiate_scatter(Sweep *sweep, const Node *node, Tensor *gradient) {
    const ScatterNode *it = &node->scatter;
    Type type = gradient->type;
    Expr *zero = number(type, 0);
    // The result's memory starts as a copy, so the first values are read from what was copied.
    Expr *values[] = {cast(type, node->operands.at[0]->producer->value), cast(type, it->update)};
    Dims places[] = {index_over(gradient->shape), it->target};
    Expr *seeds[] = {element(gradient), load(gradient, it->target)};
    if (it->combine == REPLACE) {
        Expr *turns[] = {integer(-1), flatten_index(index_over(it->extents), it->extents)};
        Tensor *last = scatter_like(node, REPLACE, turns[0], turns[1]);
        for (int i = 0; i < 2; i++)
            values[i] = choose(equal(load(last, places[i]), turns[i]), values[i], zero);
    } else if (it->combine == OP_MUL) {
        Tensor *product =
            scatter_like(node, OP_MUL, unless_zero(values[0]), unless_zero(values[1]));
        Tensor *zeros = scatter_like(node, OP_ADD, cast(type, is_zero(values[0])),
                                     cast(type, is_zero(values[1])));
        for (int i = 0; i < 2; i++)
            seeds[i] = mul(seeds[i], product_of_others(values[i], load(product, places[i]),
                                                       load(zeros, places[i])));
    } else if (it->combine != OP_ADD) {
        Expr *wins[2];
        for (int i = 0; i < 2; i++)
            wins[i] = equal(values[i], cast(type, load(result_of(node), places[i])));
        Tensor *ties = scatter_like(node, OP_ADD, cast(type, wins[0]), cast(type, wins[1]));
        for (int i = 0; i < 2; i++) {
            seeds[i] = divide(seeds[i], load(ties, places[i]));
            values[i] = choose(wins[i], values[i], zero);
        }
    }
    pull_back(sweep, it->extents, NO_DIMS, values[1], seeds[1]);
    pull_back(sweep, gradient->shape, NO_DIMS, values[0], seeds[0]);
}

static void differentiate_concat(Sweep *sweep, const Node *node, Tensor *gradient) {
    FOR_EACH (piece, node->operands) {
        Dims i = index_over(piece->shape);
        for (int axis = 0; axis < i.rank; axis++)
            i.at[axis] = add(i.at[axis], piece->origin.at[axis]);
        pull(sweep, (Pullback){piece->shape, NO_DIMS, element(piece), load(gradient, i),
                               .is_masked = has_masked_gradient(sweep, result_of(node))});
    }
}

void differentiate_primitive(Sweep *sweep, const Node *node) {
    Tensor *result = result_of(node);
    Tensor *gradient = gradient_of(sweep, result);
    switch (node->kind) {
    case NODE_MAP:
        // A piece's memory may be overwritten by the node that it belongs to.
        pull(sweep, (Pullback){result->shape, NO_DIMS, node->value, element(gradient),
                               result->whole ? NULL : element(result),
                               has_masked_gradient(sweep, result)});
        break;
    case NODE_REDUCE: differentiate_reduce(sweep, node, gradient); break;
    case NODE_CONTRACT: differentiate_contract(sweep, node, gradient); break;
    case NODE_CONCAT: differentiate_concat(sweep, node, gradient); break;
    case NODE_SCAN: differentiate_scan(sweep, node, gradient); break;
    case NODE_SCATTER: differentiate_scatter(sweep, node, gradient); break;
    default: unsupported("a gradient is needed here, but this operator has none");
    }
}
