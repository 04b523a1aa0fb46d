#include "compiler/tensorlib/invariants.h"

bool changes_extent(const Node *loop, int position, int axis) {
    return loop->results.at[position]->shape.at[axis] !=
           loop->operands.at[position]->shape.at[axis];
}

static void add_symbols(Table *symbols, Dims dims, const Node *loop) {
    for (int axis = 0; axis < dims.rank; axis++)
        if (is_variable(dims.at[axis], VARIABLE_SYMBOL) && dims.at[axis]->id > loop->loop.trip->id)
            table_add(symbols, dims.at[axis]);
}

Table symbols_of_loop(const Node *loop) {
    Table symbols = {0};
    table_add(&symbols, loop->loop.trip);
    FOR_EACH (initial, loop->operands)
        for (int axis = 0; axis < initial->shape.rank; axis++)
            if (changes_extent(loop, initial_index, axis))
                table_add(&symbols, loop->results.at[initial_index]->shape.at[axis]);
    FOR_EACH (node, loop->loop.body->nodes) {
        if (node->kind == NODE_DIM)
            table_add(&symbols, node->dim.symbol);
        FOR_EACH (result, regions_of(node).count ? node->results : (Tensors){0})
            add_symbols(&symbols, result->shape, loop);
    }
    return symbols;
}

bool is_free_of(const Table *symbols, Expr *e) {
    Exprs variables = e->flags & HAS_SYMBOL ? parts_of(e, OP_VARIABLE) : (Exprs){0};
    FOR_EACH (variable, variables)
        if (table_get(symbols, variable))
            return false;
    return true;
}

bool are_free_of(const Table *symbols, Dims dims) {
    for (int axis = 0; axis < dims.rank; axis++)
        if (!is_free_of(symbols, dims.at[axis]))
            return false;
    return true;
}

void insert_before_loop(Node *loop, Nodes nodes, bool keeps_loop) {
    Nodes all = {0};
    FOR_EACH (node, loop->region->nodes) {
        for (int i = 0; node == loop && i < nodes.count; i++) {
            nodes.at[i]->region = loop->region;
            FOR_EACH (inner, regions_of(nodes.at[i]))
                inner->outer = loop->region;
            PUSH(all, nodes.at[i]);
        }
        if (node != loop || keeps_loop)
            PUSH(all, node);
    }
    loop->region->nodes = all;
}

// A node runs outside the loop even if there is no trip, so it must not rely on the body's checks.
static bool relies_on_checks(const Node *node) {
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads) {
        for (int i = 0; i < part->count; i++)
            if (part->args[i]->flags & (HAS_LOAD | HAS_SYMBOL))
                return true;
        if (!dims_are_static(part->tensor->shape))
            return true;
    }
    return !dims_are_static(result_of(node)->shape);
}

static bool is_invariant(const Node *node, const Node *loop, const Table *symbols) {
    if (!is_compute(node) || result_of(node)->whole ||
        !are_free_of(symbols, result_of(node)->shape) || !are_free_of(symbols, node->extents))
        return false;
    Exprs exprs = node_exprs(node);
    FOR_EACH (e, exprs)
        if (!is_free_of(symbols, e))
            return false;
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        if (operand->storage != STORAGE_WEIGHTS && operand->producer &&
            (operand->producer == loop || operand->producer->region == loop->loop.body))
            return false;
    return true;
}

Nodes hoist_invariants(Node *loop, bool (*may_move)(const Tensor *result)) {
    Table symbols = symbols_of_loop(loop);
    Nodes hoisted = {0};
    Nodes kept = {0};
    bool is_checked = false;
    FOR_EACH (node, loop->loop.body->nodes) {
        is_checked |= node->kind == NODE_CHECK;
        if (is_invariant(node, loop, &symbols) && may_move(result_of(node)) &&
            !(is_checked && relies_on_checks(node))) {
            node->region = loop->region;
            PUSH(hoisted, node);
        } else {
            PUSH(kept, node);
        }
    }
    loop->loop.body->nodes = kept;
    insert_before_loop(loop, hoisted, true);
    return hoisted;
}
