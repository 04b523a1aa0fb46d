#include "compiler/ir/stmt.h"

static Stmts *current(Code *code) {
    return code->open.count ? LAST(code->open) : &code->top;
}

Stmt *emit(Code *code, Stmt statement) {
    Stmt *copy = NEW(Stmt);
    *copy = statement;
    Stmts *stmts = current(code);
    PUSH(*stmts, copy);
    return copy;
}

static Expr *declare(Code *code, Variable description, Expr *value) {
    description.type = value->type;
    Expr *variable = new_variable(description);
    emit(code, (Stmt){.kind = STMT_DECLARE, .target = variable, .value = value});
    return variable;
}

// A bound may mention only what cannot change.
static Expr *lasting(Expr *e) {
    return e->type == TYPE_I64 && !(e->flags & (HAS_DATA | IS_VECTOR)) ? e : NULL;
}

Expr *let(Code *code, const char *name, Expr *value) {
    if (is_constant(value) || is_variable(value, VARIABLE_FIXED))
        return value;
    return declare(code,
                   (Variable){.kind = VARIABLE_FIXED,
                              .name = name,
                              .lo = value->lo,
                              .hi = value->hi,
                              .most = lasting(value),
                              .is_vector = value->flags & IS_VECTOR,
                              .is_half = value->flags & IS_HALF,
                              .is_data = value->flags & HAS_DATA},
                   value);
}

Expr *let_index(Code *code, const char *name, Expr *value, Expr *extent) {
    if (is_constant(value) || is_value(extent, 1))
        return is_constant(value) ? value : integer(0);
    Variable index = {.kind = VARIABLE_FIXED,
                      .name = name,
                      .hi = MAX(extent->hi, 2) - 1,
                      .most = lasting(plus(extent, -1))};
    return declare(code, index, value);
}

Expr *mutable(Code *code, const char *name, Expr *initial) {
    return declare(code, (Variable){.kind = VARIABLE_MUTABLE, .name = name}, initial);
}

Expr *mutable_vector(Code *code, const char *name, Expr *initial) {
    return declare(code, (Variable){.kind = VARIABLE_MUTABLE, .name = name, .is_vector = true},
                   initial);
}

Expr *mutable_halves(Code *code, const char *name) {
    return declare(
        code,
        (Variable){.kind = VARIABLE_MUTABLE, .name = name, .is_vector = true, .is_half = true},
        number(TYPE_F32, 0));
}

void assign(Code *code, Expr *variable, Expr *value) {
    ASSERT(variable->type == value->type);
    // A place in an empty tensor, or behind a false guard, has been folded to a constant.
    if (!is_constant(variable) && variable != value)
        emit(code, (Stmt){.kind = STMT_ASSIGN, .target = variable, .value = value});
}

void store(Code *code, Tensor *tensor, Dims index, Expr *value) {
    assign(code, load(tensor, index), value);
}

Tensor *local_array(Code *code, const char *name, Type type, int64_t count) {
    Tensor *array = new_tensor(type, DIMS(integer(MAX(count, 1))));
    array->name = name;
    array->is_mutable = true;
    array->storage = STORAGE_SCRATCH;
    emit(code, (Stmt){.kind = STMT_ARRAY, .target = load(array, DIMS(integer(0)))});
    return array;
}

void comment(Code *code, const char *text) {
    emit(code, (Stmt){.kind = STMT_COMMENT, .text = text});
}

// Goes on in the current block if `runs`, and otherwise in one that is thrown away.
static void begin_decided(Code *code, bool runs) {
    PUSH(code->open, runs ? current(code) : NEW(Stmts));
}

Expr *begin_for(Code *code, const char *name, Expr *from, Expr *to) {
    return begin_steps(code, name, from, to, 1);
}

Expr *begin_steps(Code *code, const char *name, Expr *from, Expr *to, int64_t step) {
    Expr *span = sub(to, from);
    if (span->hi <= 0 || (span->lo > 0 && span->hi <= step && !(from->flags & HAS_MUTABLE))) {
        begin_decided(code, span->hi > 0);
        return from;
    }
    Expr *last = is_constant(span) ? plus(from, (span->lo - 1) / step * step) : plus(to, -1);
    Expr *counter = new_variable((Variable){
        .kind = VARIABLE_FIXED,
        .type = TYPE_I64,
        .name = name,
        .lo = from->lo,
        .hi = MAX(is_constant(span) ? last->hi : to->hi - 1, MIN(from->lo, INT64_MAX - 1) + 1),
        .most = lasting(last),
        .is_data = (from->flags | to->flags) & HAS_DATA});
    Stmt *loop =
        emit(code,
             (Stmt){.kind = STMT_FOR, .target = counter, .value = from, .limit = to, .step = step});
    PUSH(code->open, &loop->body);
    return counter;
}

Expr *begin_hinted(Code *code, const char *hint, const char *name, Expr *from, Expr *to) {
    Stmts *outer = current(code);
    Expr *counter = begin_for(code, name, from, to);
    if (counter != from)
        LAST(*outer)->hint = hint;
    return counter;
}

void begin_while(Code *code, Expr *condition) {
    PUSH(code->open, &emit(code, (Stmt){.kind = STMT_WHILE, .value = condition})->body);
}

void begin_if(Code *code, Expr *condition) {
    PUSH(code->open, &emit(code, (Stmt){.kind = STMT_IF, .value = condition})->body);
}

void begin_when(Code *code, Expr *condition) {
    if (is_constant(condition))
        begin_decided(code, is_true(condition));
    else
        begin_if(code, condition);
}

void begin_else(Code *code) {
    code->open.count--;
    Stmt *branch = LAST(*current(code));
    ASSERT(branch->kind == STMT_IF);
    PUSH(code->open, &branch->otherwise);
}

void begin_stage(Code *code, const char *name) {
    PUSH(code->open, &emit(code, (Stmt){.kind = STMT_STAGE, .text = name})->body);
}

void end(Code *code) {
    ASSERT(code->open.count > 0);
    code->open.count--;
}

Stmts rewrite_stmts(Rewriter *rewriter, Stmts stmts) {
    Code code = {0};
    FOR_EACH (stmt, stmts) {
        Stmt copy = *stmt;
        copy.target = stmt->target ? rewrite(rewriter, stmt->target) : NULL;
        copy.value = stmt->value ? rewrite(rewriter, stmt->value) : NULL;
        copy.limit = stmt->limit ? rewrite(rewriter, stmt->limit) : NULL;
        copy.body = rewrite_stmts(rewriter, stmt->body);
        copy.otherwise = rewrite_stmts(rewriter, stmt->otherwise);
        copy.args = (Exprs){0};
        FOR_EACH (arg, stmt->args)
            PUSH(copy.args, rewrite(rewriter, arg));
        if (!copy.target || !is_constant(copy.target))
            emit(&code, copy);
    }
    return code.top;
}

void stmt_exprs(const Stmt *stmt, Exprs *found) {
    Expr *own[] = {stmt->target, stmt->value, stmt->limit};
    for (int i = 0; i < COUNT_OF(own); i++)
        if (own[i])
            PUSH(*found, own[i]);
    FOR_EACH (arg, stmt->args)
        PUSH(*found, arg);
}

void stmts_exprs(Stmts stmts, Exprs *found) {
    FOR_EACH (stmt, stmts) {
        stmt_exprs(stmt, found);
        stmts_exprs(stmt->body, found);
        stmts_exprs(stmt->otherwise, found);
    }
}

Table tensors_in(Stmts stmts) {
    Exprs exprs = {0};
    stmts_exprs(stmts, &exprs);
    Exprs loads = {0};
    Table seen = {0};
    FOR_EACH (e, exprs)
        collect(e, OP_LOAD, &seen, &loads);
    Table tensors = {0};
    FOR_EACH (part, loads)
        table_add(&tensors, part->tensor);
    return tensors;
}

typedef struct {
    Table read, seen;
} Uses;

static void note_reads(Uses *uses, Expr *e) {
    if (!table_add(&uses->seen, e))
        return;
    if (e->op == OP_VARIABLE || e->op == OP_LOAD)
        table_add(&uses->read, e->op == OP_LOAD ? (const void *)e->tensor : e);
    if (is_variable(e, VARIABLE_LANE))
        note_reads(uses, e->variable->most); // it holds the count of a partial vector
    for (int i = 0; i < e->count; i++)
        note_reads(uses, e->args[i]);
}

// Whether a statement only sets a variable or a local array that nothing is known to read.
static bool is_unused(const Uses *uses, const Stmt *stmt) {
    if (stmt->kind != STMT_DECLARE && stmt->kind != STMT_ASSIGN && stmt->kind != STMT_ARRAY)
        return false;
    const Expr *target = stmt->target;
    if (target->op == OP_LOAD)
        return target->tensor->storage == STORAGE_SCRATCH &&
               !table_get(&uses->read, target->tensor);
    return !table_get(&uses->read, target);
}

static void note_needed(Uses *uses, Stmts stmts) {
    for (int i = stmts.count - 1; i >= 0; i--) {
        const Stmt *stmt = stmts.at[i];
        note_needed(uses, stmt->otherwise);
        note_needed(uses, stmt->body);
        Exprs exprs = {0};
        if (!is_unused(uses, stmt))
            stmt_exprs(stmt, &exprs);
        FOR_EACH (e, exprs)
            note_reads(uses, e);
    }
}

static Stmts keep_needed(const Uses *uses, Stmts stmts) {
    Stmts kept = {0};
    FOR_EACH (stmt, stmts) {
        stmt->body = keep_needed(uses, stmt->body);
        stmt->otherwise = keep_needed(uses, stmt->otherwise);
        if (!is_unused(uses, stmt))
            PUSH(kept, stmt);
    }
    return kept;
}

Stmts without_unused_variables(Stmts stmts) {
    Uses uses = {0};
    size_t before;
    do {
        before = uses.read.count;
        note_needed(&uses, stmts);
    } while (uses.read.count > before);
    return keep_needed(&uses, stmts);
}
