// The fingerprint of a bundle whose weights can be replaced. It hashes the code, not the model. So
// if two models have the same one, the first's program is the very program that the second's
// weights were packed for. Should a weight's value ever reach the code, the file is refused, not
// misread.
#include "targets/executable.h"

#include <string.h>

typedef struct {
    uint64_t hash;
    Table numbers; // expression -> its number, in the order in which they are met
    int count;
    Table addresses; // expression -> its NamedAddress
} Hasher;

static void add_number(Hasher *hasher, int64_t number) {
    hasher->hash = hash_word(hasher->hash, (uint64_t)number);
}

static void add_text(Hasher *hasher, const char *text) {
    add_number(hasher, text ? (int64_t)strlen(text) : -1);
    if (text)
        hasher->hash = hash_bytes(hasher->hash, text, strlen(text));
}

// Comments spell out shapes, with the model's names for its open sizes.
static void add_source(Hasher *hasher, const char *text) {
    for (const char *comment; (comment = strstr(text, "//")); text = strchr(comment, '\n'))
        hasher->hash = hash_bytes(hasher->hash, text, (size_t)(comment - text));
    add_text(hasher, text);
}

static void add_variable(Hasher *hasher, const Expr *e) {
    const NamedAddress *address = table_get(&hasher->addresses, e);
    add_number(hasher, address ? -1 - (int)address->kind : (int)e->variable->kind);
    add_number(hasher, address ? address->position : e->variable->position);
    add_text(hasher, !address && e->variable->is_external ? e->variable->name : NULL);
}

static void add_expr(Hasher *hasher, const Expr *e) {
    const Expr *number = e ? table_get(&hasher->numbers, e) : NULL;
    add_number(hasher, number ? number->lo : e ? -1 : -2);
    if (number || !e)
        return;
    table_set(&hasher->numbers, e, integer(hasher->count++));
    add_text(hasher, op_name(e->op));
    add_number(hasher, e->type);
    add_number(hasher, e->count);
    if (is_constant(e))
        add_number(hasher, e->value.whole);
    if (e->op == OP_VARIABLE)
        add_variable(hasher, e);
    if (e->op == OP_INTRINSIC)
        add_text(hasher, e->function);
    for (int i = 0; i < e->count; i++)
        add_expr(hasher, e->args[i]);
}

static void add_stmts(Hasher *hasher, Stmts stmts) {
    FOR_EACH (stmt, stmts) {
        if (stmt->kind == STMT_COMMENT)
            continue;
        add_number(hasher, stmt->kind);
        add_number(hasher, stmt->step);
        add_text(hasher, stmt->text);
        add_expr(hasher, stmt->target);
        add_expr(hasher, stmt->value);
        add_expr(hasher, stmt->limit);
        add_number(hasher, stmt->args.count);
        FOR_EACH (arg, stmt->args)
            add_expr(hasher, arg);
        add_stmts(hasher, stmt->body);
        add_stmts(hasher, stmt->otherwise);
    }
    add_number(hasher, -1);
}

static void add_ports(Hasher *hasher, Ports ports) {
    add_number(hasher, ports.count);
    FOR_EACH (port, ports) {
        add_text(hasher, port.name);
        add_number(hasher, port.role);
        add_number(hasher, port.tensor->type);
        add_number(hasher, port.tensor->shape.rank);
        for (int axis = 0; axis < port.tensor->shape.rank; axis++)
            add_expr(hasher, port.tensor->shape.at[axis]);
        add_number(hasher, port.labels.count);
        FOR_EACH (label, port.labels)
            add_text(hasher, label);
    }
}

uint64_t code_fingerprint(const Executable *executable) {
    Hasher hasher = {0};
    FOR_EACH (it, executable->addresses->all)
        table_set(&hasher.addresses, it.address, &executable->addresses->all.at[it_index]);
    add_ports(&hasher, executable->graph->inputs);
    add_ports(&hasher, executable->graph->outputs);
    FOR_EACH (dim, executable->graph->dims) {
        add_number(&hasher, dim->lo);
        add_number(&hasher, dim->hi);
    }
    FOR_EACH (piece, executable->weights->pieces)
        add_number(&hasher, (int64_t)piece.count);
    FOR_EACH (set, executable->sets) {
        add_text(&hasher, name_of_set(set));
        FOR_EACH (function, set->functions)
            add_source(&hasher, function->text);
        FOR_EACH (launch, set->launches)
            add_text(&hasher, launch->function->name);
        add_stmts(&hasher, set->driver);
    }
    return hasher.hash;
}
