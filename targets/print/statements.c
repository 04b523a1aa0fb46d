// Statements, and the naming of shared subexpressions.
#include "targets/print/printer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

Printer new_printer(const Dialect *dialect, Text *out) {
    return (Printer){.dialect = dialect,
                     .out = out,
                     .indent = 1,
                     .unstable = HAS_MUTABLE,
                     .block = NEW(Names),
                     .statement = NEW(Names)};
}

void print_line(Printer *printer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_printf(printer->out, "%*s", 4 * printer->indent, "");
    text_vprintf(printer->out, format, arguments);
    text_append(printer->out, "\n", 1);
    va_end(arguments);
}

// A word for a shared subexpression, by its kind.
static const char *temporary_hint(const Expr *e) {
    if (e->type == TYPE_BOOL)
        return e->flags & IS_VECTOR ? "mask" : "holds";
    if (e->op == OP_LOAD)
        return starts_with(e->tensor->name, "weights") ? "w" : "x";
    return e->type == TYPE_I64 && !(e->flags & HAS_DATA) ? "at" : "t";
}

// Returns a name that nothing in scope has. Numbers start again when a block ends.
static const char *numbered(Printer *printer, const char *hint) {
    int *count = table_get_named(&printer->name_counts, hint);
    if (!count) {
        const int *callers =
            printer->caller ? table_get_named(&printer->caller->name_counts, hint) : NULL;
        table_set_named(&printer->name_counts, hint, count = NEW(int));
        *count = callers ? *callers : 0;
    }
    PUSH(printer->raised, count);
    return format("%s%d", hint, (*count)++);
}

// The number keeps a hint apart from keywords and from library functions.
const char *declare_name(Printer *printer, const void *object, const char *hint) {
    // A number alone would turn these into a function, a vector type or a buffer.
    static const char *const taken[] = {"in",  "out",  "weights",  "stage", "log",
                                        "exp", "atan", "argument", "float", "int"};
    bool is_plain = !strchr("0123456789", hint[strlen(hint) - 1]);
    for (int i = 0; i < COUNT_OF(taken); i++)
        is_plain = is_plain && !same_text(hint, taken[i]);
    const char *name = numbered(printer, !is_plain ? format("%s_", hint) : hint);
    table_set(&printer->variables, object, name);
    return name;
}

Expr *verbatim(Type type, const char *text) {
    return new_variable(
        (Variable){.kind = VARIABLE_FIXED, .type = type, .name = text, .is_external = true});
}

const char *outer_name(Printer *printer, Expr *variable) {
    if (!printer->caller || is_variable(variable, VARIABLE_LANE))
        return variable->variable->name;
    const char *name = table_get(&printer->caller->variables, variable);
    name = name ? name : variable->variable->name;
    table_set(&printer->variables, variable, name);
    PUSH(printer->borrowed, variable);
    return name;
}

const char *array_name(const Printer *printer, const Tensor *array) {
    const char *name = table_get(&printer->variables, array);
    name = name ? name : table_get(&printer->buffer_names, array);
    return name ? name : array->name;
}

const char *name_of(const Printer *printer, const Expr *e) {
    if (e->flags & printer->unstable)
        return table_get(&printer->statement->bound, e);
    for (const Names *names = printer->block; names; names = names->outer)
        if (table_get(&names->bound, e))
            return table_get(&names->bound, e);
    return NULL;
}

const char *unparenthesized(const char *text) {
    int depth = 0;
    size_t end = 0;
    do {
        depth += (text[end] == '(') - (text[end] == ')');
    } while (text[end++] && depth > 0);
    return text[0] == '(' && !text[end] ? format("%.*s", (int)end - 2, text + 1) : text;
}

const char *maybe_name(Printer *printer, Expr *e, const char *type, const char *text, bool always) {
    enum { LONG_TEXT = 72 };
    Names *names = printer->lane_loop             ? printer->lane_loop
                   : e->flags & printer->unstable ? printer->statement
                                                  : printer->block;
    if (!always && table_count(&names->uses, e) < 2 &&
        (strlen(text) < LONG_TEXT || e == printer->whole_value))
        return text;
    const char *name = numbered(printer, temporary_hint(e));
    print_line(printer, "const %s %s = %s;", type, name, unparenthesized(text));
    table_set(&names->bound, e, name);
    return name;
}

void count_uses(Printer *printer, Expr *e, Names *stable, Names *unstable) {
    if (!e->count || name_of(printer, e))
        return;
    Names *names = e->flags & printer->unstable ? unstable : stable;
    if (table_increment(&names->uses, e) == 1)
        for (int i = 0; i < e->count; i++)
            count_uses(printer, e->args[i], stable, unstable);
}

static void count_statement(Printer *printer, const Stmt *stmt, Names *stable, Names *unstable) {
    Exprs exprs = {0};
    stmt_exprs(stmt, &exprs);
    FOR_EACH (e, exprs) {
        // An element that is written is not a value.
        for (int i = 0; e == stmt->target && e_index == 0 && i < e->count; i++)
            count_uses(printer, e->args[i], stable, unstable);
        if (e != stmt->target || e_index > 0)
            count_uses(printer, e, stable, unstable);
    }
}

static const char *value_text(Printer *printer, Expr *e, bool as_vector) {
    printer->whole_value = e;
    return unparenthesized(as_vector ? vector_text_of(printer, e) : scalar_text_of(printer, e));
}

// Frees the numbers of all but the first `kept` names.
static void end_scope(Printer *printer, int kept) {
    while (printer->raised.count > kept)
        --*printer->raised.at[--printer->raised.count];
}

static void print_body(Printer *printer, Stmts body) {
    int names = printer->raised.count;
    printer->indent++;
    print_stmts(printer, body);
    printer->indent--;
    end_scope(printer, names);
}

static void print_for(Printer *printer, const Stmt *stmt) {
    const char *from = value_text(printer, stmt->value, false);
    const char *limit = value_text(printer, stmt->limit, false);
    // The limit is evaluated once.
    if (stmt->limit->depth > 1 || stmt->limit->flags & (printer->unstable | HAS_LOAD)) {
        const char *name = numbered(printer, "stop");
        print_line(printer, "const %s %s = %s;", index_type(printer, stmt->limit), name, limit);
        limit = name;
    }
    int names = printer->raised.count;
    const char *counter = declare_name(printer, stmt->target, stmt->target->variable->name);
    const char *step = stmt->step == 1 ? "++" : format(" += %" PRId64, stmt->step);
    // The counter passes its range at the end.
    const char *type = index_type(printer, stmt->limit);
    if (!same_text(type, index_type(printer, stmt->value)) ||
        stmt->limit->hi > INT32_MAX - stmt->step)
        type = "int64_t";
    if (printer->short_indices && table_get(printer->short_indices, stmt->target))
        type = "int32_t";
    if (stmt->hint)
        print_line(printer, "%s", stmt->hint);
    if (stmt->text)
        print_line(printer, "#pragma %s", stmt->text);
    print_line(printer, "for (%s %s = %s; %s < %s; %s%s) {", type, counter, from, counter,
               strpbrk(limit, "?&|^<>=") ? format("(%s)", limit) : limit, counter, step);
    print_body(printer, stmt->body);
    end_scope(printer, names);
    print_line(printer, "}");
}

static void print_while(Printer *printer, const Stmt *stmt) {
    // The condition's named parts must be computed afresh on every trip.
    Text *out = printer->out;
    Text parts = {0};
    Names inside = {.outer = printer->block};
    printer->out = &parts;
    printer->block = &inside;
    printer->indent++;
    const char *condition = value_text(printer, stmt->value, false);
    printer->indent--;
    printer->out = out;
    print_line(printer, "while (%s) {", parts.length ? "true" : condition);
    if (parts.length) {
        text_append(out, parts.bytes, parts.length);
        print_line(printer, "    if (!(%s))", condition);
        print_line(printer, "        break;");
    }
    print_body(printer, stmt->body);
    print_line(printer, "}");
    printer->block = inside.outer;
}

static void print_if(Printer *printer, const Stmt *stmt) {
    print_line(printer, "if (%s) {", value_text(printer, stmt->value, false));
    print_body(printer, stmt->body);
    if (stmt->otherwise.count) {
        print_line(printer, "} else {");
        print_body(printer, stmt->otherwise);
    }
    print_line(printer, "}");
}

static void print_call(Printer *printer, const Stmt *stmt) {
    Strings args = {0};
    FOR_EACH (arg, stmt->args)
        PUSH(args, value_text(printer, arg, arg->flags & IS_VECTOR));
    if (stmt->message)
        PUSH(args, quoted(stmt->message));
    if (stmt->target)
        PUSH(args, format("&%s", scalar_text_of(printer, stmt->target)));
    if (stmt->may_fail)
        print_line(printer, "TRY(%s_%s(%s));", printer->prefix, stmt->text, join(args, ", "));
    else
        print_line(printer, "%s(%s);", stmt->text, join(args, ", "));
}

static void print_launch(Printer *printer, const Stmt *stmt) {
    Strings args = {0};
    PUSH(args, value_text(printer, stmt->value, false));
    FOR_EACH (arg, stmt->args)
        PUSH(args, value_text(printer, arg, false));
    print_line(printer, "LAUNCH(STEP_%s, %s);", stmt->text, join(args, ", "));
}

static void print_declaration(Printer *printer, const Stmt *stmt) {
    const Variable *variable = stmt->target->variable;
    const char *value =
        value_text(printer, stmt->value,
                   variable->is_vector && (!variable->is_half || stmt->value->flags & IS_HALF));
    const char *type =
        variable->is_vector ? vector_type(stmt->target) : index_type(printer, stmt->target);
    bool is_dim = variable->kind == VARIABLE_INPUT_DIM; // its name comes from the model
    print_line(
        printer, "%s%s %s = %s;", is_dim || variable->kind == VARIABLE_FIXED ? "const " : "", type,
        declare_name(printer, stmt->target,
                     is_dim ? format("dim_%s", as_identifier(variable->name)) : variable->name),
        value);
}

static void print_assignment(Printer *printer, const Stmt *stmt) {
    bool is_vector = stmt->target->flags & IS_VECTOR;
    printer->whole_value = stmt->value;
    if (stmt->target->op == OP_LOAD)
        (is_vector ? print_vector_store : print_scalar_store)(printer, stmt->target, stmt->value);
    else
        print_line(printer, "%s = %s;", (const char *)table_get(&printer->variables, stmt->target),
                   value_text(printer, stmt->value, is_vector));
}

static void print_stmt(Printer *printer, const Stmt *stmt) {
    switch (stmt->kind) {
    case STMT_DECLARE: print_declaration(printer, stmt); break;
    case STMT_ASSIGN: print_assignment(printer, stmt); break;
    case STMT_ARRAY: {
        const Tensor *array = stmt->target->tensor;
        print_line(printer, "ALIGNED %s %s[%" PRId64 "];", storage_type(array->type),
                   declare_name(printer, array, array->name), static_count(array));
        break;
    }
    case STMT_FOR: print_for(printer, stmt); break;
    case STMT_WHILE: print_while(printer, stmt); break;
    case STMT_IF: print_if(printer, stmt); break;
    case STMT_PREFETCH:
        print_line(printer, "PREFETCH(&%s);", element_text(printer, stmt->target));
        break;
    case STMT_CALL: print_call(printer, stmt); break;
    case STMT_LAUNCH: print_launch(printer, stmt); break;
    case STMT_BARRIER:
        print_line(printer, "barrier(CLK_LOCAL_MEM_FENCE%s);",
                   stmt->fences_global ? " | CLK_GLOBAL_MEM_FENCE" : "");
        break;
    case STMT_STAGE: fail_as(FAILURE_BUG, "the stage %s is not at the end of a kernel", stmt->text);
    case STMT_COMMENT: print_line(printer, "// %s", as_comment(stmt->text)); break;
    }
}

void print_stmts(Printer *printer, Stmts stmts) {
    Names block = {.outer = printer->block};
    printer->block = &block;
    FOR_EACH (stmt, stmts) {
        printer->statement = NEW(Names);
        count_statement(printer, stmt, &block, printer->statement);
    }
    FOR_EACH (stmt, stmts) {
        printer->statement = NEW(Names);
        printer->active_lanes = NULL;
        count_statement(printer, stmt, &(Names){0}, printer->statement);
        print_stmt(printer, stmt);
    }
    // A partial vector's count is declared for its lanes, but only some operations need it.
    FOR_EACH (stmt, stmts)
        if (stmt->kind == STMT_DECLARE && stmt->target->variable->counts_lanes &&
            !table_get(&printer->printed, stmt->target))
            print_line(printer, "(void)%s;", scalar_text_of(printer, stmt->target));
    printer->block = block.outer;
}
