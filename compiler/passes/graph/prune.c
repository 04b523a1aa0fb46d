// Dead code elimination, and the walk that the other passes share.
#include "compiler/passes/passes.h"

void visit_nodes(Region *region, bool (*visit)(Node *node, void *context), void *context) {
    Nodes nodes = region->nodes;
    region->nodes = (Nodes){0};
    FOR_EACH (node, nodes) {
        *cursor() = (Cursor){region, node->label, node->origins};
        if (visit(node, context))
            PUSH(region->nodes, node);
        FOR_EACH (inner, regions_of(node))
            visit_nodes(inner, visit, context);
    }
}

typedef struct {
    Table live; // tensors and symbols
    Table seen;
} Liveness;

static void mark_symbols(Liveness *liveness, Expr *e) {
    Exprs variables = {0};
    if (e->flags & HAS_SYMBOL)
        collect(e, OP_VARIABLE, &liveness->seen, &variables);
    FOR_EACH (variable, variables)
        table_add(&liveness->live, variable);
}

static void mark_dims(Liveness *liveness, Dims dims) {
    for (int axis = 0; axis < dims.rank; axis++)
        mark_symbols(liveness, dims.at[axis]);
}

static void mark_tensor(Liveness *liveness, Tensor *tensor) {
    if (!table_add(&liveness->live, tensor))
        return;
    mark_dims(liveness, tensor->shape);
    mark_dims(liveness, tensor->origin);
    if (tensor->whole)
        mark_tensor(liveness, tensor->whole);
}

static bool has_check(const Region *region) {
    Nodes nodes = all_nodes(region);
    FOR_EACH (node, nodes)
        if (node->kind == NODE_CHECK)
            return true;
    return false;
}

// Whether it writes state or deals with another part, or holds a node that does or writes an
// output.
static bool has_lasting_write(const Node *node) {
    if (node->kind == NODE_CALL)
        return true;
    FOR_EACH (result, node->results)
        if (result->storage == STORAGE_STATE ||
            (result->storage == STORAGE_OUTPUT && node->region->outer))
            return true;
    FOR_EACH (inner, regions_of(node))
        FOR_EACH (held, inner->nodes)
            if (has_lasting_write(held))
                return true;
    return false;
}

static bool is_live(const Liveness *liveness, const Node *node) {
    if (node->kind == NODE_CHECK ||
        (node->kind == NODE_DIM && table_get(&liveness->live, node->dim.symbol)))
        return true;
    FOR_EACH (result, node->results) {
        if (result->storage != STORAGE_WEIGHTS && table_get(&liveness->live, result))
            return true;
        // A control node also sets its results' extents.
        for (int axis = 0; regions_of(node).count && axis < result->shape.rank; axis++)
            if (table_get(&liveness->live, result->shape.at[axis]))
                return true;
    }
    if (has_lasting_write(node))
        return true;
    return node->kind == NODE_IF &&
           (has_check(node->branch.regions[0]) || has_check(node->branch.regions[1]));
}

// Whether a result, or an extent that it is the first to set, is needed.
static bool is_live_result(const Liveness *liveness, const Tensor *result, Table *set) {
    bool is_needed = table_get(&liveness->live, result);
    for (int axis = 0; axis < result->shape.rank; axis++)
        is_needed |= table_get(&liveness->live, result->shape.at[axis]) &&
                     !table_get(set, result->shape.at[axis]);
    for (int axis = 0; is_needed && axis < result->shape.rank; axis++)
        table_add(set, result->shape.at[axis]);
    return is_needed;
}

// Drops the stacks that nothing reads, such as most of a gradient's tape.
static void prune_stacks(const Liveness *liveness, Node *loop) {
    Tensors results = {0};
    Tensors yields = {0};
    Table set = {0};
    table_add(&set, loop->loop.limit);
    FOR_EACH (result, loop->results) {
        const Tensor *yield = loop->loop.body->yields.at[result_index];
        for (int axis = 1; result_index >= loop->operands.count && axis < result->shape.rank;
             axis++)
            if (result->shape.at[axis] == yield->shape.at[axis - 1])
                table_add(&set, result->shape.at[axis]);
        if (result_index < loop->operands.count || is_live_result(liveness, result, &set)) {
            PUSH(results, result);
            PUSH(yields, loop->loop.body->yields.at[result_index]);
        }
    }
    loop->results = results;
    loop->loop.body->yields = yields;
}

static void prune_region(Liveness *liveness, Region *region);

static void mark_node(Liveness *liveness, const Node *node) {
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        mark_tensor(liveness, operand);
    FOR_EACH (result, node->results)
        mark_tensor(liveness, result);
    Exprs exprs = node_exprs(node);
    FOR_EACH (e, exprs)
        mark_symbols(liveness, e);
    mark_dims(liveness, node_extents(node));
    if (node->kind == NODE_LOOP)
        mark_symbols(liveness, node->loop.again);
    FOR_EACH (inner, regions_of(node))
        prune_region(liveness, inner);
}

static void prune_region(Liveness *liveness, Region *region) {
    FOR_EACH (yield, region->yields)
        mark_tensor(liveness, yield);
    Nodes checks = {0};
    Nodes others = {0};
    for (int i = region->nodes.count - 1; i >= 0; i--) {
        Node *node = region->nodes.at[i];
        if (!is_live(liveness, node))
            continue;
        if (node->kind == NODE_LOOP)
            prune_stacks(liveness, node);
        mark_node(liveness, node);
        Nodes *kind = node->kind == NODE_CHECK && !(node->check.condition->flags & HAS_SYMBOL)
                          ? &checks
                          : &others;
        PUSH(*kind, node);
    }
    region->nodes.count = 0;
    while (checks.count)
        PUSH(region->nodes, checks.at[--checks.count]);
    while (others.count)
        PUSH(region->nodes, others.at[--others.count]);
}

void prune(Graph *graph) {
    prune_region(&(Liveness){0}, graph->body);
}
