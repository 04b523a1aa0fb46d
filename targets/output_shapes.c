// The function that tells a caller the outputs' shapes before a run, as far as the input sizes
// decide them. runtime/core/bundle_shapes.c has filled in the fixed extents, and does the rest.
#include "targets/executable.h"

static bool is_of_data(Expr *e) {
    return spelled_out(e)->flags & HAS_SYMBOL;
}

static Stmt *call(Code *code, const char *function, Exprs args) {
    Stmt *stmt = emit(code, (Stmt){.kind = STMT_CALL, .text = function});
    FOR_EACH (arg, args)
        PUSH(stmt->args, arg);
    return stmt;
}

// Sizes that a run would refuse have no shapes, and their formulas may mean nothing.
static void repeat_check(Code *code, const Node *node) {
    Expr *condition = spelled_out(node->check.condition);
    if (is_constant(condition) || is_of_data(condition) || node->check.blames_data)
        return;
    Stmt *check = call(code, "check_shape", EXPRS(verbatim(TYPE_I64, "run"), condition));
    check->message = message_about(node, node->check.message);
    check->may_fail = true;
}

static void describe_output(Code *code, const Graph *graph, int position, const Tensor *tensor) {
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Expr *extent = tensor->shape.at[axis];
        if (!is_constant(extent) && !is_of_data(extent))
            call(code, "OUTPUT_EXTENT",
                 EXPRS(integer(position), integer(axis), maximum(spelled_out(extent), integer(0))));
    }
    Expr *bytes = spelled_out(tensor_bytes(tensor));
    Expr *most = is_of_data(bytes) ? largest_bytes(graph, bytes) : NULL;
    if (most)
        call(code, "OUTPUT_BOUND",
             EXPRS(integer(position), divide(most, integer(type_bytes(tensor->type)))));
}

Stmts output_shapes(const Graph *graph) {
    Code code = {0};
    declare_dims(&code, graph, "run->dims");
    FOR_EACH (node, graph->body->nodes)
        if (node->kind == NODE_CHECK)
            repeat_check(&code, node);
    Ports outputs = passed_ports(graph->outputs);
    FOR_EACH (port, outputs)
        describe_output(&code, graph, port_index, port.tensor);
    return without_unused_variables(code.top);
}
