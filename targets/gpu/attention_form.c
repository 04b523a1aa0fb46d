// Finds attention in a run of nodes, however it was exported. All maps are inlined, and everything
// is written in the axes of the last product. What remains must be
//
//     the sum over keys of f(exp(score - shift)) * value
//
// where f is linear, `shift` depends on the largest score, and f may depend on the sum of the
// exponentials. Masks, soft caps and sinks are then parts of those formulas.
#include "targets/gpu/attention.h"

#include "compiler/passes/passes.h"

enum { MOST_FEATURES = 512 };

typedef struct {
    const Node *scores, *largest, *sum; // the stages that reduce
    Table inside;                       // the results of all but the last stage
    Rewriter inliner;
} Parts;

static Expr *inline_map(Expr *part, void *context) {
    Parts *parts = context;
    bool is_map = part->op == OP_LOAD && table_get(&parts->inside, part->tensor) &&
                  part->tensor->producer->kind == NODE_MAP;
    if (!is_map)
        return part;
    // Subnormal weights cost a GPU nothing.
    Expr *value = substitute_index(with_tiny_powers(part->tensor->producer), load_index(part));
    return rewrite(&parts->inliner, choose_guarded(load_guard(part), value, like(part, 0)));
}

static bool find_parts(const Run *run, Parts *parts) {
    for (int i = 0; i < run->count - 1; i++) {
        const Node *node = run->at[i]->node;
        table_add(&parts->inside, result_of(node));
        if (!node->term)
            continue;
        const Node **role = node->factor              ? &parts->scores
                            : node->combine == OP_MAX ? &parts->largest
                                                      : &parts->sum;
        if (*role || node->term->type != TYPE_F32)
            return false;
        *role = node;
    }
    return parts->scores && parts->largest && parts->sum && parts->sum->combine == OP_ADD;
}

static bool reads_inside(const Parts *parts, Expr *e) {
    Exprs loads = parts_of(e, OP_LOAD);
    FOR_EACH (part, loads)
        if (table_get(&parts->inside, part->tensor))
            return true;
    return false;
}

// The one place at which `e` loads the node's result; NULL if there is none, or several.
static Expr *only_load(Expr *e, const Node *node) {
    Expr *found = NULL;
    Exprs loads = parts_of(e, OP_LOAD);
    FOR_EACH (part, loads) {
        if (part->tensor != result_of(node))
            continue;
        if (found || !is_true(load_guard(part)))
            return NULL;
        found = part;
    }
    return found;
}

// A formula of the node that `load` reads, at that place.
static Expr *at_load(Parts *parts, Expr *formula, const Expr *load) {
    return substitute_index(rewrite(&parts->inliner, formula), load_index(load));
}

// A probability is never stored, so it need not be rounded to float16.
static Expr *unrounded(Expr *e) {
    while (e->op == OP_CAST && (e->type == TYPE_F32 || e->type == TYPE_F16) &&
           (e->args[0]->type == TYPE_F32 || e->args[0]->type == TYPE_F16))
        e = e->args[0];
    return e;
}

// If `e` is linear in an exponential that depends on the key, sets `*exponential` and returns
// `e` of `x` in its place. Exporters replace a NaN by 0, which counts as linear. Otherwise NULL.
static Expr *linear_of(Expr *e, Expr **exponential, Expr *x) {
    e = unrounded(e);
    if (e->op == OP_EXP && e->type == TYPE_F32) {
        *exponential = e;
        return x;
    }
    if (e->op == OP_MUL || e->op == OP_DIV) {
        int side = e->op == OP_MUL && !uses_axis(e->args[0], KEY_AXIS);
        Expr *inner = linear_of(e->args[side], exponential, x);
        return inner && !uses_axis(e->args[!side], KEY_AXIS)
                   ? binary(e->op, inner, cast(TYPE_F32, e->args[!side]))
                   : NULL;
    }
    if (e->op != OP_SELECT || e->args[0]->op != OP_EQUAL || !is_value(e->args[2], 0) ||
        e->args[0]->args[0] != e->args[0]->args[1] ||
        unrounded(e->args[0]->args[0]) != unrounded(e->args[1]))
        return NULL;
    Expr *inner = linear_of(e->args[1], exponential, x);
    return inner ? choose(equal(inner, inner), inner, like(inner, 0)) : NULL;
}

static bool reduces_keys(const Node *node, const Attention *attention) {
    return node->extents.rank == 1 && node->extents.at[0] == attention->keys;
}

static bool find_scores(Parts *parts, Attention *attention, Expr *score) {
    const Node *node = parts->scores;
    Expr *place = only_load(score, node);
    Expr *depth = element_count(node->extents);
    if (!place || !is_constant(depth) || depth->lo < 2 || depth->lo > MOST_FEATURES)
        return false;
    attention->depth = (int)depth->lo;
    AxisValues at = {0};
    Dims k = unflatten_index(axis_variable(DEPTH_AXIS, depth), node->extents);
    for (int axis = 0; axis < place->count - 1; axis++)
        at.at[axis] = place->args[axis];
    for (int axis = 0; axis < k.rank; axis++)
        at.at[MAX_RANK + axis] = k.at[axis];
    Expr *operands[] = {substitute(node->term, &at), substitute(node->factor, &at)};
    int keys = uses_axis(operands[1], KEY_AXIS);
    // A query is read once, so the maps that make it may be inlined. A key is read for every row.
    attention->query = rewrite(&parts->inliner, operands[!keys]);
    attention->key = operands[keys];
    attention->score = replace(score, place, at_load(parts, node->value, place));
    return !uses_axis(attention->query, KEY_AXIS) && !has_packed_factor(node);
}

static Expr *placeholder(const char *name) {
    return new_variable(
        (Variable){.kind = VARIABLE_FIXED, .type = TYPE_F32, .name = name, .is_data = true});
}

// Replaces the load of a reduction's result by its epilogue of `total`.
static Expr *with_total(Parts *parts, Expr *e, const Node *node, Expr *total) {
    Expr *place = only_load(e, node);
    return place
               ? replace(e, place,
                         replace(at_load(parts, node->value, place), accumulator(TYPE_F32), total))
               : e;
}

static bool find_softmax(Parts *parts, Attention *attention, const Node *root) {
    Expr *exponential = NULL;
    Expr *scale = placeholder("scale");
    Expr *weight = linear_of(rewrite(&parts->inliner, root->term), &exponential, scale);
    if (!weight || exponential->args[0]->op != OP_SUB)
        return false;
    Expr *score = exponential->args[0]->args[0];
    Expr *shift = exponential->args[0]->args[1];

    // A weight of 0 for a sum that is NaN is a row whose probabilities were all replaced by 0.
    Expr *is_void = either(
        at_most(attention->keys, integer(0)),
        both(equal(weight, like(weight, 0)), differ(attention->weight_sum, attention->weight_sum)));
    Expr *result = replace(rewrite(&parts->inliner, root->value), accumulator(TYPE_F32),
                           choose(is_void, like(weight, 0), mul(attention->weighted_sum, weight)));
    Expr *largest = only_load(shift, parts->largest);
    Expr *sum = only_load(result, parts->sum);
    if (!largest || !sum || uses_axis(shift, KEY_AXIS) ||
        !reduces_keys(parts->largest, attention) || !reduces_keys(parts->sum, attention) ||
        at_load(parts, parts->largest->term, largest) != score ||
        unrounded(at_load(parts, parts->sum->term, sum)) != exponential)
        return false;
    result = with_total(parts, result, parts->sum, mul(attention->weight_sum, scale));
    result = replace(result, scale, unary(OP_EXP, sub(attention->largest, shift)));
    attention->result = with_total(parts, result, parts->largest, attention->largest);
    return only_load(result, parts->largest) == largest && find_scores(parts, attention, score);
}

static bool find_axes(Attention *attention) {
    int64_t most = 0;
    attention->row_axis = -1;
    for (int axis = 0; axis < attention->shape.rank; axis++) {
        int64_t rows = attention->shape.at[axis]->hi;
        if (uses_axis(attention->query, axis) && !uses_axis(attention->key, axis) &&
            !uses_axis(attention->value, axis) && rows >= most) {
            attention->row_axis = axis;
            most = rows;
        }
    }
    Expr *columns = attention->shape.at[attention->column_axis];
    attention->columns = (int)MIN(columns->hi, INT32_MAX);
    return is_constant(columns) && columns->lo > 0 && columns->lo <= MOST_FEATURES;
}

Attention *find_attention(const Run *run) {
    const Node *root = LAST(*run)->node;
    Parts parts = {.inliner = {inline_map, &parts, HAS_LOAD, {0}}};
    if (!root->factor || root->term->type != TYPE_F32 || root->extents.rank != 1 ||
        column_axis(root) < 0 || result_of(root)->shape.rank == MAX_RANK ||
        has_packed_factor(root) || !find_parts(run, &parts))
        return NULL;
    Attention *attention = NEW(Attention);
    *attention = (Attention){.shape = result_of(root)->shape,
                             .column_axis = column_axis(root),
                             .keys = root->extents.at[0],
                             .value = root->factor,
                             .largest = placeholder("largest"),
                             .weight_sum = placeholder("weight_sum"),
                             .weighted_sum = placeholder("weighted_sum")};
    if (!find_softmax(&parts, attention, root))
        return NULL;
    Expr *formulas[] = {attention->query, attention->key, attention->value, attention->score,
                        attention->result};
    for (int i = 0; i < COUNT_OF(formulas); i++)
        if (reads_inside(&parts, formulas[i]))
            return NULL;
    return find_axes(attention) ? attention : NULL;
}
