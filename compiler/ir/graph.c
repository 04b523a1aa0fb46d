#include "compiler/ir/graph.h"

#include "compiler/support/text.h"

#include <string.h>

bool is_state(Port port) {
    return port.tensor->storage == STORAGE_STATE;
}

Ports passed_ports(Ports ports) {
    Ports passed = {0};
    FOR_EACH (port, ports)
        if (!is_state(port))
            PUSH(passed, port);
    return passed;
}

bool is_given(const Graph *graph, const Expr *dim) {
    FOR_EACH (port, graph->inputs)
        for (int axis = 0; !is_state(port) && axis < port.tensor->shape.rank; axis++)
            if (port.tensor->shape.at[axis] == dim)
                return true;
    return false;
}

static Expr *profile_size(Expr *part, void *sizes) {
    return table_get(sizes, part) ? table_get(sizes, part) : part;
}

Expr *at_profile(const SizeProfile *profile, Expr *extent) {
    return rewrite(&(Rewriter){profile_size, (void *)&profile->sizes, HAS_INPUT_DIM, {0}}, extent);
}

static Expr *size_required_by(Expr *condition, Expr *dim) {
    if (condition->op == OP_AND) {
        Expr *size = size_required_by(condition->args[0], dim);
        return size ? size : size_required_by(condition->args[1], dim);
    }
    for (int i = 0; condition->op == OP_EQUAL && i < 2; i++)
        if (condition->args[i] == dim && is_constant(condition->args[1 - i]))
            return condition->args[1 - i];
    return NULL;
}

Expr *required_size(const Graph *graph, Expr *dim) {
    FOR_EACH (node, graph->body->nodes)
        if (node->kind == NODE_CHECK && size_required_by(node->value, dim))
            return size_required_by(node->value, dim);
    return NULL;
}

Tensor *result_of(const Node *node) {
    return node->results.at[0];
}

bool is_compute(const Node *node) {
    return node->kind == NODE_MAP || node->kind == NODE_REDUCE || node->kind == NODE_CONTRACT;
}

bool is_kernel(const Node *node) {
    if (is_compute(node))
        return !tensor_is_empty(result_of(node));
    return node->kind == NODE_PROGRAM && node->body.count;
}

bool is_operand_copy(const Tensor *tensor) {
    return tensor->producer && tensor->producer->is_operand_copy;
}

Exprs node_exprs(const Node *node) {
    Exprs found = {0};
    Expr *own[] = {node->term, node->factor, node->value, node->limit};
    for (int i = 0; i < COUNT_OF(own); i++)
        if (own[i])
            PUSH(found, own[i]);
    stmts_exprs(node->body, &found);
    return found;
}

Exprs node_loads(const Node *node) {
    Exprs exprs = node_exprs(node);
    Exprs loads = {0};
    Table seen = {0};
    FOR_EACH (e, exprs)
        collect(e, OP_LOAD, &seen, &loads);
    return loads;
}

Tensors node_operands(const Node *node) {
    Tensors operands = {0};
    Table seen = {0};
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads) {
        const Tensor *tensor = part->tensor;
        bool is_own =
            tensor->producer == node || (tensor->storage == STORAGE_SCRATCH && !tensor->producer);
        if (!is_own && table_add(&seen, tensor))
            PUSH(operands, part->tensor);
    }
    FOR_EACH (operand, node->operands)
        if (table_add(&seen, operand))
            PUSH(operands, operand);
    return operands;
}

Expr *reduced_term(const Node *node) {
    return node->factor ? mul(node->term, node->factor) : node->term;
}

Expr *identity_of(Op combine, Type type) {
    switch (combine) {
    case OP_MIN: return highest(type);
    case OP_MAX: return lowest(type);
    default: return number(type, combine == OP_MUL);
    }
}

Expr *inline_load(const Expr *load) {
    Expr *guard = load_guard(load);
    Expr *value = substitute_index(load->tensor->producer->value, load_index(load));
    return choose(guard, guard_loads(guard, value), like(value, 0));
}

static void append_nodes(const Region *region, Nodes *found) {
    FOR_EACH (node, region->nodes) {
        PUSH(*found, node);
        for (int i = 0; i < 2; i++)
            if (node->regions[i])
                append_nodes(node->regions[i], found);
    }
}

Nodes all_nodes(const Region *region) {
    Nodes found = {0};
    append_nodes(region, &found);
    return found;
}

static void add_users(const Region *region, Table *users) {
    FOR_EACH (node, region->nodes) {
        Tensors operands = node_operands(node);
        FOR_EACH (operand, operands)
            table_increment(users, operand);
        for (int i = 0; i < 2; i++)
            if (node->regions[i])
                add_users(node->regions[i], users);
    }
    FOR_EACH (yield, region->yields)
        table_increment(users, yield);
}

Table count_users(const Region *region) {
    Table users = {0};
    add_users(region, &users);
    return users;
}

const char *merged_label(const char *first, const char *second) {
    enum { LONGEST = 40 };
    if (!first || !second)
        return first ? first : second;
    if (strstr(second, first))
        return second;
    return strstr(first, second) || strlen(first) + strlen(second) > LONGEST
               ? first
               : format("%s_%s", first, second);
}

Strings merged_origins(Strings first, Strings second) {
    enum { MOST_ORIGINS = 32 };
    Strings origins = {0};
    Table seen = {0};
    Strings lists[] = {first, second};
    for (int i = 0; i < 2; i++)
        FOR_EACH (origin, lists[i])
            if (origins.count < MOST_ORIGINS && table_add(&seen, origin))
                PUSH(origins, origin);
    return origins;
}

void absorb_origins(Node *node, const Node *earlier) {
    node->origins = merged_origins(earlier->origins, node->origins);
    node->label = merged_label(earlier->label, node->label);
}
