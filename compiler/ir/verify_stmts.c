// The rules of the loop IR. A C compiler would catch some of them, but not under the node's name.
#include "compiler/ir/stmt.h"
#include "compiler/support/text.h"

typedef struct Scope {
    const struct Scope *outer;
    Table valid; // the variables and arrays declared here, and the expressions checked here
} Scope;

typedef struct {
    const char *name;
    const Table *given;
    const Expr *item;
    Table divergent; // variables and expressions -> whether work-items may disagree on them
} Verifier;

static void expect(const Verifier *verifier, bool holds, const char *rule, const Expr *culprit) {
    if (!holds)
        fail_as(FAILURE_BUG, "the code of %s breaks a rule: %s%s", verifier->name, rule,
                culprit ? format(": %s", expr_text(culprit)) : "");
}

static bool is_known(const Verifier *verifier, const Scope *scope, const void *object) {
    for (; scope; scope = scope->outer)
        if (table_get(&scope->valid, object))
            return true;
    return table_get(verifier->given, object);
}

static void verify_expr(const Verifier *verifier, Scope *scope, const Expr *e) {
    if (is_constant(e) || is_known(verifier, scope, e))
        return;
    if (is_variable(e, VARIABLE_LANE))
        verify_expr(verifier, scope, e->variable->most);
    else if (e->op == OP_VARIABLE)
        expect(verifier, e->variable->is_external, "a variable is used outside its scope", e);
    if (e->op == OP_LOAD)
        expect(verifier, e->tensor->shape.rank == 1 && is_known(verifier, scope, e->tensor),
               "a load is from no buffer", e);
    for (int i = 0; i < e->count; i++)
        verify_expr(verifier, scope, e->args[i]);
    table_add(&scope->valid, e);
}

// What is loaded or assigned to might differ too, so only sizes and counters count as uniform.
static bool diverges(Verifier *verifier, const Expr *e) {
    if (!verifier->item || !e)
        return false;
    if (!table_get(&verifier->divergent, e)) {
        bool differs = e == verifier->item || e->flags & (HAS_LOAD | HAS_MUTABLE);
        for (int i = 0; i < e->count; i++)
            differs = differs || diverges(verifier, e->args[i]);
        table_set(&verifier->divergent, e, boolean(differs));
    }
    return is_true(table_get(&verifier->divergent, e));
}

static void verify_assignment(const Verifier *verifier, const Stmt *stmt) {
    const Expr *target = stmt->target;
    expect(verifier, target->type == stmt->value->type, "a value has another type than its target",
           target);
    expect(verifier, target->flags & IS_VECTOR || !(stmt->value->flags & IS_VECTOR),
           "a vector is assigned to a scalar", target);
    bool can_change = target->op == OP_LOAD || is_variable(target, VARIABLE_MUTABLE) ||
                      is_variable(target, VARIABLE_SYMBOL);
    expect(verifier, stmt->kind == STMT_DECLARE || can_change, "a constant is assigned to", target);
}

static void verify_block(Verifier *verifier, const Scope *outer, Stmts stmts, bool is_uniform) {
    Scope scope = {outer};
    FOR_EACH (stmt, stmts) {
        bool declares = stmt->kind == STMT_DECLARE || stmt->kind == STMT_FOR;
        if (stmt->kind == STMT_ARRAY)
            table_add(&scope.valid, stmt->target->tensor);
        const Expr *used[] = {declares ? NULL : stmt->target, stmt->value, stmt->limit};
        for (int i = 0; i < COUNT_OF(used); i++)
            if (used[i])
                verify_expr(verifier, &scope, used[i]);
        FOR_EACH (arg, stmt->args)
            verify_expr(verifier, &scope, arg);
        if (stmt->kind == STMT_DECLARE || stmt->kind == STMT_ASSIGN)
            verify_assignment(verifier, stmt);
        expect(verifier, stmt->kind != STMT_BARRIER || (verifier->item && is_uniform),
               "not every work-item is sure to reach a barrier", NULL);

        bool differs = (declares || stmt->body.count || stmt->otherwise.count) &&
                       (diverges(verifier, stmt->value) || diverges(verifier, stmt->limit));
        Scope inside = {&scope};
        if (declares)
            table_add(stmt->kind == STMT_FOR ? &inside.valid : &scope.valid, stmt->target);
        if (declares && differs)
            table_set(&verifier->divergent, stmt->target, boolean(true));
        verify_block(verifier, &inside, stmt->body, is_uniform && !differs);
        verify_block(verifier, &inside, stmt->otherwise, is_uniform && !differs);
    }
}

void verify_stmts(const char *name, Stmts stmts, const Table *given, const Expr *item) {
    verify_block(&(Verifier){name, given, item}, NULL, stmts, true);
}
