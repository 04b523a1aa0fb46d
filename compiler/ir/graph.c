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
        if (node->kind == NODE_CHECK && size_required_by(node->check.condition, dim))
            return size_required_by(node->check.condition, dim);
    return NULL;
}

Tensor *result_of(const Node *node) {
    return node->results.at[0];
}

bool is_compute(const Node *node) {
    return node->kind == NODE_MAP || node->kind == NODE_REDUCE || node->kind == NODE_CONTRACT;
}

bool is_kernel(const Node *node) {
    if (is_compute(node) || node->kind == NODE_SCAN || node->kind == NODE_SORT)
        return !tensor_is_empty(result_of(node));
    if (node->kind == NODE_SCATTER)
        return !tensor_is_empty(result_of(node)) &&
               !is_value(element_count(node->scatter.extents), 0);
    return node->kind == NODE_PROGRAM && node->program.body.count;
}

bool is_operand_copy(const Tensor *tensor) {
    return tensor->producer && is_compute(tensor->producer) && tensor->producer->is_operand_copy;
}

Regions regions_of(const Node *node) {
    if (node->kind == NODE_IF)
        return (Regions){(Region **)node->branch.regions, 2};
    return node->kind == NODE_LOOP ? (Regions){(Region **)&node->loop.body, 1} : (Regions){0};
}

Dims node_extents(const Node *node) {
    switch (node->kind) {
    case NODE_SCAN: return node->scan.lines;
    case NODE_SCATTER: return node->scatter.extents;
    case NODE_SORT: return node->sort.extents;
    case NODE_PROGRAM: return node->program.extents;
    default: return is_compute(node) ? node->extents : NO_DIMS;
    }
}

// Where a node keeps its expressions, apart from a program's statements. Some may hold NULL.
typedef struct {
    int count;
    Expr **at[MAX_RANK + 1];
} Formulas;

static Formulas formulas_of(Node *node) {
    switch (node->kind) {
    case NODE_MAP:
    case NODE_REDUCE:
    case NODE_CONTRACT: return (Formulas){3, {&node->term, &node->factor, &node->value}};
    case NODE_SCAN: return (Formulas){2, {&node->scan.term, &node->scan.axis}};
    case NODE_SCATTER: {
        Formulas formulas = {1, {&node->scatter.update}};
        for (int axis = 0; axis < node->scatter.target.rank; axis++)
            formulas.at[formulas.count++] = &node->scatter.target.at[axis];
        return formulas;
    }
    case NODE_SORT:
        return (Formulas){3, {&node->sort.key, &node->sort.clashes, &node->sort.threshold}};
    case NODE_DIM: return (Formulas){1, {&node->dim.value}};
    case NODE_CHECK: return (Formulas){2, {&node->check.condition, &node->check.may_wait}};
    case NODE_IF: return (Formulas){1, {&node->branch.condition}};
    // `again` is left out, since it belongs to the body, and never loads.
    case NODE_LOOP: return (Formulas){2, {&node->loop.condition, &node->loop.limit}};
    case NODE_CALL:
    case NODE_CONCAT:
    case NODE_PROGRAM: break;
    }
    return (Formulas){0};
}

void rewrite_node(Node *node, Rewriter *rewriter) {
    Formulas formulas = formulas_of(node);
    FOR_EACH (formula, formulas)
        *formula = *formula ? rewrite(rewriter, *formula) : NULL;
    if (node->kind == NODE_PROGRAM)
        node->program.body = rewrite_stmts(rewriter, node->program.body);
}

Exprs node_exprs(const Node *node) {
    Exprs found = {0};
    Formulas formulas = formulas_of((Node *)node);
    FOR_EACH (formula, formulas)
        if (*formula)
            PUSH(found, *formula);
    if (node->kind == NODE_PROGRAM)
        stmts_exprs(node->program.body, &found);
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
        FOR_EACH (inner, regions_of(node))
            append_nodes(inner, found);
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
        FOR_EACH (inner, regions_of(node))
            add_users(inner, users);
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

void become_map(Node *node, Expr *total) {
    *node = (Node){.kind = NODE_MAP,
                   .region = node->region,
                   .label = node->label,
                   .origins = node->origins,
                   .results = node->results,
                   .value = replace(node->value, accumulator(total->type), total)};
}

void absorb_origins(Node *node, const Node *earlier) {
    node->origins = merged_origins(earlier->origins, node->origins);
    node->label = merged_label(earlier->label, node->label);
}
