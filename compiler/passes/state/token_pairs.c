// Attention's masks and scores have an element for each pair of tokens, and neither should take
// such memory. A mask is a cheap formula, which is computed again wherever it is read. Scores stay
// in a task's scratch, for which the nodes that make and use them must be neighbours.
#include "compiler/passes/passes.h"

static bool is_long(Expr *extent) {
    return !is_constant(extent) && typical_value(extent) > 1;
}

static bool is_cheap(const Expr *e) {
    if (e->op == OP_LOAD)
        return true;
    for (int i = 0; i < e->count; i++)
        if (!is_cheap(e->args[i]))
            return false;
    return op_info(e->op)->cycles < LIBRARY_CALL;
}

// Two long axes of a cheap map that none of its loads uses together; or 0.
static unsigned paired_axes(const Node *node) {
    enum { DEEPEST = 16 };
    const Tensor *result = result_of(node);
    if (node->kind != NODE_MAP || result->storage != STORAGE_WORKSPACE || result->layout.is_fixed ||
        result->whole || node->value->work_depth > DEEPEST)
        return 0;
    for (int a = 0; a < result->shape.rank; a++) {
        for (int b = 0; b < a; b++) {
            unsigned pair = 1U << a | 1U << b;
            if (!is_long(result->shape.at[a]) || !is_long(result->shape.at[b]))
                continue;
            bool is_paired = true;
            Exprs loads = parts_of(node->value, OP_LOAD);
            FOR_EACH (part, loads)
                is_paired = is_paired && (part->axes & pair) != pair;
            if (is_paired && is_cheap(node->value))
                return pair;
        }
    }
    return 0;
}

static bool loads_only_floats(Expr *e) {
    Exprs loads = parts_of(e, OP_LOAD);
    FOR_EACH (part, loads)
        if (part->type != TYPE_F32)
            return false;
    return true;
}

// Stores what depends on one token as floats, which vectors can load.
static Expr *with_stored_parts(Expr *e, Dims shape, unsigned pair) {
    if (e->op == OP_LOAD ? e->type != TYPE_BOOL : loads_only_floats(e))
        return e;
    if ((e->axes & pair) == pair) {
        Expr **args = NEW_ARRAY(Expr *, e->count);
        for (int i = 0; i < e->count; i++)
            args[i] = with_stored_parts(e->args[i], shape, pair);
        return expr_rebuild(e, args);
    }
    if ((e->type != TYPE_BOOL && e->type != TYPE_F32) || !e->axes)
        return e;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = uses_axis(e, axis) ? shape.at[axis] : integer(1);
    Expr *stored = load(map(shape, cast(TYPE_F32, e)), index_over(shape));
    return e->type == TYPE_BOOL ? less(like(stored, 0), stored) : stored;
}

static Expr *recompute(Expr *part, void *masks) {
    return part->op == OP_LOAD && table_get(masks, part->tensor) ? inline_load(part) : part;
}

static bool recompute_masks_in(Node *node, void *masks) {
    if (!is_compute(node))
        return true;
    Rewriter rewriter = {recompute, masks, HAS_LOAD, {0}};
    node->value = rewrite(&rewriter, node->value);
    if (node->kind == NODE_REDUCE)
        node->term = rewrite(&rewriter, node->term);
    unsigned pair = paired_axes(node);
    if (pair) {
        node->value = with_stored_parts(node->value, result_of(node)->shape, pair);
        table_add(masks, result_of(node));
    }
    return true;
}

void recompute_masks(Graph *graph) {
    visit_nodes(graph->body, recompute_masks_in, &(Table){0});
    prune(graph);
}

// The new tokens of a decoder grow with its past, although the model calls them by another name.
static bool counts_new_tokens(const Graph *graph, const Expr *dim) {
    FOR_EACH (profile, graph->profiles)
        if (table_get(&profile.sizes, dim))
            return true;
    return false;
}

static bool grow_together(const Graph *graph, Expr *a, Expr *b) {
    Exprs dims = parts_of(a, OP_VARIABLE);
    FOR_EACH (dim, dims)
        if (counts_new_tokens(graph, dim) || expr_contains(b, dim))
            return is_long(a) && is_long(b);
    return false;
}

bool holds_token_pairs(const Graph *graph, const Tensor *tensor) {
    for (int a = 0; tensor->storage == STORAGE_WORKSPACE && a < tensor->shape.rank; a++)
        for (int b = 0; b < tensor->shape.rank; b++)
            if (a != b && grow_together(graph, tensor->shape.at[a], tensor->shape.at[b]))
                return true;
    return false;
}

// The nodes from one that makes scores to the last that reads them.
typedef struct {
    Nodes nodes;
    Table results;
    int reads_left;
} Chain;

static void end_chain(Chain *chain, Region *region) {
    FOR_EACH (node, chain->nodes)
        PUSH(region->nodes, node);
    *chain = (Chain){0};
}

static void gather_in(const Graph *graph, Region *region, const Table *users) {
    Nodes nodes = region->nodes;
    Chain chain = {0};
    region->nodes = (Nodes){0};
    FOR_EACH (node, nodes) {
        bool makes_pairs = is_compute(node) && holds_token_pairs(graph, result_of(node));
        bool belongs = makes_pairs;
        Tensors operands = node_operands(node);
        FOR_EACH (operand, operands) {
            belongs = belongs || table_get(&chain.results, operand);
            chain.reads_left -=
                table_get(&chain.results, operand) && holds_token_pairs(graph, operand);
        }
        if (regions_of(node).count || (belongs && !is_compute(node)))
            end_chain(&chain, region);
        FOR_EACH (inner, regions_of(node))
            gather_in(graph, inner, users);
        if (!belongs || !is_compute(node)) {
            PUSH(region->nodes, node);
            continue;
        }
        PUSH(chain.nodes, node);
        table_add(&chain.results, result_of(node));
        chain.reads_left += makes_pairs ? table_count(users, result_of(node)) : 0;
        if (!chain.reads_left)
            end_chain(&chain, region);
    }
    end_chain(&chain, region);
}

void gather_attention(Graph *graph) {
    Table users = count_users(graph->body);
    gather_in(graph, graph->body, &users);
}
