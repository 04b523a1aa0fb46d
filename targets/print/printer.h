// The one printer of the loop IR. C and OpenCL C differ only in a Dialect and in the definitions
// of the runtime's helpers.
#pragma once

#include "compiler/ir/stmt.h"
#include "compiler/support/text.h"

typedef struct {
    const char *float_suffix; // of a <math.h> function on float32
    int lanes;
    bool has_short_indices;     // an index whose range allows it is computed in 32 bits
    bool shortens_open_indices; // and so is one that the host has checked
    bool tells_alignment;       // of vectors, which some GPUs otherwise load one element at a time
    bool unrolls_lanes;         // a loop over single lanes always has a constant length
} Dialect;

// What has a name in one block of the output.
typedef struct Names {
    struct Names *outer;
    Table bound; // expression -> name
    Table uses;  // how often the block's own statements use an expression
} Names;

typedef struct Printer {
    const Dialect *dialect;
    Text *out;
    int indent;
    const char *prefix; // of the runtime's functions
    unsigned unstable;  // the flags of expressions that may change from one statement to the next

    const Table *short_indices, *dividers; // the kernel's; may be NULL

    Table variables;    // variable or local array -> name
    Table printed;      // the variables whose names have been asked for
    Table buffer_names; // buffer -> name, where that is not its own
    Table name_counts;  // by hint
    LIST(int *) raised; // those counts, once for each name that is in scope
    Names *block;       // the innermost
    Names *statement;   // for unstable expressions
    Names *lane_loop;   // while single lanes of a vector are being printed
    Expr *active_lanes; // of the statement
    Expr *whole_value;  // of the statement, which gains nothing from a name

    // In the function of a stage: the kernel's printer, and the kernel's variables that it has
    // used.
    const struct Printer *caller;
    Exprs borrowed;
} Printer;

Printer new_printer(const Dialect *dialect, Text *out);
void print_line(Printer *printer, const char *format, ...) PRINTF_LIKE(2);
void print_stmts(Printer *printer, Stmts stmts);

// Gives a variable or an array a name of its own, from a hint.
const char *declare_name(Printer *printer, const void *object, const char *hint);

// A variable that no statement declares is printed by its own name.
Expr *verbatim(Type type, const char *text);

// The type in which this value is computed.
const char *index_type(const Printer *printer, const Expr *e);

const char *c_type(Type type);       // in which values are computed
const char *storage_type(Type type); // in which they are stored

// ---- Between the printer's files

// These return C text, and may first print lines that name parts of it.
const char *scalar_text_of(Printer *printer, Expr *e);
const char *vector_text_of(Printer *printer, Expr *e);

const char *vector_type(const Expr *e);

// Of a variable that no statement of this function declares.
const char *outer_name(Printer *printer, Expr *variable);

// Of a buffer or a local array.
const char *array_name(const Printer *printer, const Tensor *array);

// The name that `e` has been given, or NULL.
const char *name_of(const Printer *printer, const Expr *e);

// Names `text` if it is used again, is long, or `always`; returns the name or the text.
const char *maybe_name(Printer *printer, Expr *e, const char *type, const char *text, bool always);

void count_uses(Printer *printer, Expr *e, Names *stable, Names *unstable);
const char *unparenthesized(const char *text);
const char *element_text(Printer *printer, const Expr *load);
void print_scalar_store(Printer *printer, Expr *target, Expr *value);
void print_vector_store(Printer *printer, Expr *target, Expr *value);
