// The loop IR: statements over expressions. Kernels, the host driver and the operators that need
// a small loop program are all written in it.
#pragma once

#include "compiler/ir/tensor.h"

typedef enum {
    STMT_DECLARE,  // target = value, where the variable comes into scope
    STMT_ASSIGN,   // target = value; the target is a variable, or a load that names an element
    STMT_ARRAY,    // a small local array, which `target` loads from
    STMT_FOR,      // for (target = value; target < limit; target += step) body; text is a pragma
    STMT_WHILE,    // while (value) body
    STMT_IF,       // if (value) body else otherwise
    STMT_PREFETCH, // of the element that `target` names
    STMT_CALL,     // [target =] text(args), into the runtime; the driver returns if it fails
    STMT_LAUNCH,   // of the kernel named `text`: `value` tasks, with `args`
    STMT_BARRIER,  // of a work-group, which makes its local memory agree
    STMT_STAGE,    // a part of a fused kernel, printed as a function that is named `text`
    STMT_COMMENT,
} StmtKind;

typedef struct Stmt Stmt;
typedef LIST(Stmt *) Stmts;

struct Stmt {
    StmtKind kind;
    Expr *target, *value, *limit;
    int64_t step;
    Stmts body, otherwise;
    const char *text;
    Exprs args;
    const char *hint;    // a macro of the runtime that stands before a loop; or NULL
    const char *message; // a call's last argument, as a string; or NULL
    bool may_fail;       // a call
    bool fences_global;  // a barrier that makes global memory agree too
};

// Adding n terms in turn loses at most n / 2^25 of their sum. That is within the promised 2e-4 for
// LONG_SUM of them. A longer sum is carried into a second variable after every SUM_CHUNK.
enum { LONG_SUM = 6144, SUM_CHUNK = 2048 };

// Statements under construction. A zeroed Code is empty. Each `begin_` is closed by one `end`.
typedef struct {
    Stmts top;
    LIST(Stmts *) open;
} Code;

Stmt *emit(Code *code, Stmt statement);

// Names a value as it is now.
Expr *let(Code *code, const char *name, Expr *value);

// Likewise, for a value that the caller knows to lie in [0, extent).
Expr *let_index(Code *code, const char *name, Expr *value, Expr *extent);

// A variable that `assign` may change. One that starts from a scalar stays a scalar.
Expr *mutable(Code *code, const char *name, Expr *initial);
Expr *mutable_vector(Code *code, const char *name, Expr *initial);
Expr *mutable_halves(Code *code, const char *name); // a vector that starts at zero
void assign(Code *code, Expr *variable, Expr *value);
void store(Code *code, Tensor *tensor, Dims index, Expr *value);
Tensor *local_array(Code *code, const char *name, Type type, int64_t count);
void comment(Code *code, const char *text);

// These return the counter. A loop that is known to run once leaves only its body.
Expr *begin_for(Code *code, const char *name, Expr *from, Expr *to);
Expr *begin_steps(Code *code, const char *name, Expr *from, Expr *to, int64_t step);
Expr *begin_hinted(Code *code, const char *hint, const char *name, Expr *from, Expr *to);
void begin_while(Code *code, Expr *condition);
void begin_if(Code *code, Expr *condition);
void begin_when(Code *code, Expr *condition);   // an if that has no else, and goes if it is decided
void begin_else(Code *code);                    // in place of the `end` of an if
void begin_stage(Code *code, const char *name); // only at the end of a kernel's outermost block
void end(Code *code);

// A copy with every expression rewritten. An element that is assigned counts as a load.
Stmts rewrite_stmts(Rewriter *rewriter, Stmts stmts);

// Appends the expressions of a statement: its own, or those of its bodies too.
void stmt_exprs(const Stmt *stmt, Exprs *found);
void stmts_exprs(Stmts stmts, Exprs *found);

// The set of tensors that the statements read or write.
Table tensors_in(Stmts stmts);

// Fails if the statements break a rule of the loop IR. `given` holds the variables and the tensors
// that come from outside, and `item`, which may be NULL, tells a work-group's items apart.
void verify_stmts(const char *name, Stmts stmts, const Table *given, const Expr *item);

// Drops the variables that nothing reads, of which C compilers would warn.
Stmts without_unused_variables(Stmts stmts);
