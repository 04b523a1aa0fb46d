// A mark follows the last statement of an action that names the gradient. The runtime takes a
// gradient without a mark to be ready when the action ends.
#include "targets/gradient_marks.h"

#include "targets/print/printer.h"

typedef struct {
    Table last_uses; // address -> statement
    Table escaped;   // addresses that a variable holds, through which later statements may reach
    Stmt *outermost;
    bool assigns;
} Uses;

static void note_addresses(Uses *uses, Expr *expr) {
    table_set(&uses->last_uses, expr, uses->outermost);
    if (uses->assigns)
        table_add(&uses->escaped, expr);
    for (int i = 0; i < expr->count; i++)
        if (table_get(&uses->last_uses, expr->args[i]) != uses->outermost || uses->assigns)
            note_addresses(uses, expr->args[i]);
}

static void note_statement(Uses *uses, const Stmt *stmt) {
    Exprs exprs = {0};
    stmt_exprs(stmt, &exprs);
    uses->assigns = stmt->kind == STMT_ASSIGN || stmt->kind == STMT_DECLARE;
    FOR_EACH (expr, exprs)
        note_addresses(uses, expr);
    FOR_EACH (inner, stmt->body)
        note_statement(uses, inner);
    FOR_EACH (inner, stmt->otherwise)
        note_statement(uses, inner);
}

static void mark_action(Stmt *action, Exprs gradients) {
    Uses uses = {0};
    FOR_EACH (stmt, action->body) {
        uses.outermost = stmt;
        note_statement(&uses, stmt);
    }
    Table marks = {0}; // statement -> the Code that follows it
    FOR_EACH (gradient, gradients) {
        const Stmt *last = table_get(&uses.last_uses, gradient);
        if (!last || table_get(&uses.escaped, gradient))
            continue;
        if (!table_get(&marks, last))
            table_set(&marks, last, NEW(Code));
        Stmt *mark = emit(table_get(&marks, last),
                          (Stmt){.kind = STMT_CALL, .text = "gradient_is_ready", .may_fail = true});
        PUSH(mark->args, verbatim(TYPE_I64, "run"));
        PUSH(mark->args, integer(gradient_index));
    }
    Stmts marked = {0};
    FOR_EACH (stmt, action->body) {
        const Code *after = table_get(&marks, stmt);
        PUSH(marked, stmt);
        for (int i = 0; after && i < after->top.count; i++)
            PUSH(marked, after->top.at[i]);
    }
    action->body = marked;
}

void mark_gradients(Stmts run_function, Exprs gradients) {
    FOR_EACH (stmt, run_function)
        if (stmt->kind == STMT_IF)
            mark_action(stmt, gradients);
}
