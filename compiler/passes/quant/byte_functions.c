// A byte has only 256 values. So a map from codes to codes that calls a function such as exp, as a
// quantised Sigmoid does, is worked out at compile time, and becomes a table.
#include "compiler/passes/passes.h"

enum { ENTRIES = 256 };

static bool is_byte(Type type) {
    return type == TYPE_U8 || type == TYPE_I8;
}

static bool calls_a_function(const Expr *e, Table *seen) {
    if (e->op == OP_LOAD || !table_add(seen, e))
        return false;
    bool calls = op_info(e->op)->cycles >= LIBRARY_CALL;
    for (int i = 0; !calls && i < e->count; i++)
        calls = calls_a_function(e->args[i], seen);
    return calls;
}

static bool tabulate(Node *node, void *context) {
    (void)context;
    if (node->kind != NODE_MAP || !is_kernel(node) || !is_byte(node->value->type))
        return true;
    Exprs loads = loads_besides_numbers(node->value);
    if (loads.count != 1 || !is_byte(loads.at[0]->type) ||
        !calls_a_function(node->value, &(Table){0}))
        return true;
    Expr *code = loads.at[0];
    Expr *least = cast(TYPE_I64, lowest(code->type));
    Expr *each =
        new_variable((Variable){.kind = VARIABLE_ACCUMULATOR, .type = code->type, .name = "code"});
    Expr *function = replace(node->value, code, each);
    if (function->axes || function->flags & (HAS_INPUT_DIM | HAS_SYMBOL))
        return true;
    Dims entries = DIMS(integer(ENTRIES));
    Expr *entry = cast(code->type, add(index_over(entries).at[0], least));
    Tensor *table = map(entries, replace(function, each, entry));
    make_weight(table);
    node->value = load(table, DIMS(sub(cast(TYPE_I64, code), least)));
    return true;
}

void tabulate_byte_functions(Graph *graph) {
    visit_nodes(graph->body, tabulate, NULL);
    prune(graph);
}
