// Expressions: an immutable, interned, typed scalar DAG that serves as dimension, index and value.
//
// Every constructor simplifies, so two expressions that are known to be equal are the same pointer.
// Any expression may be evaluated speculatively: division by zero is harmless (it gives zero,
// unless the division was simplified away), and a load that may be out of range carries its guard.
#pragma once

#include "compiler/ir/op.h"
#include "compiler/ir/type.h"
#include "compiler/support/list.h"
#include "compiler/support/table.h"

enum { MAX_RANK = 12 };
#define MAX_EXTENT INT32_MAX // of one symbolic axis

typedef struct Expr Expr;
typedef struct Tensor Tensor;
typedef LIST(Expr *) Exprs;

// A list that cannot grow, and lasts as long as the enclosing block.
#define EXPRS(...) ((Exprs){(Expr *[]){__VA_ARGS__}, COUNT_OF(((Expr *[]){__VA_ARGS__})), 0})

// A shape, or an index into one.
typedef struct {
    int rank;
    Expr *at[MAX_RANK];
} Dims;

typedef enum {
    VARIABLE_AXIS,        // a node's index: along its result, or along what it reduces
    VARIABLE_ACCUMULATOR, // a node's reduced value, as its epilogue sees it
    VARIABLE_INPUT_DIM,   // a size that the caller chooses
    VARIABLE_SYMBOL,      // a scalar that the host driver learns while it runs
    VARIABLE_LANE,        // 0, 1, 2... across a vector
    VARIABLE_FIXED,       // a loop counter or a named value
    VARIABLE_MUTABLE,
} VariableKind;

typedef struct {
    VariableKind kind;
    Type type;
    const char *name; // a hint; the printer makes it unique
    int64_t lo, hi;
    Expr *most;       // an upper bound in terms of other variables, if one is known
    Expr *meaning;    // of a symbol that only names a long sum of sizes
    int position;     // of an axis (reduction axes count from MAX_RANK), or of an input dimension
    int64_t typical;  // what to assume of a size when tuning, if not the default
    bool is_selector; // it picks a slice of weights, and every value in its range is valid
    bool is_vector, is_half;
    bool counts_lanes; // of a partial vector
    bool is_sum;       // of float32 terms, which a loop adds one by one
    bool is_external;  // the runtime has it under exactly its name, so no statement declares it
    bool is_data;      // it came from a tensor, so arithmetic on it may overflow
} Variable;

enum {
    HAS_LOAD = 1,
    HAS_ACCUMULATOR = 2,
    HAS_INPUT_DIM = 4,
    HAS_SYMBOL = 8,
    HAS_COUNTER = 16, // an axis, a lane or a fixed variable
    HAS_MUTABLE = 32, // its value may differ from one statement to the next
    HAS_DATA = 64,    // it is no index, so its range allows for overflow
    HAS_WRAP = 128,   // integer arithmetic that may overflow
    IS_VECTOR = 256,
    IS_HALF = 512, // a float that a GPU with float16 arithmetic computes in that
};

struct Expr {
    Op op;
    Type type;
    int id;         // orders expressions reproducibly
    unsigned flags; // of the expression and all below it
    unsigned axes;  // one bit for the position of each axis that it depends on
    int depth;
    int work_depth; // without the arithmetic on sizes, which no loop repeats
    int64_t lo, hi; // the range of an integer or bool
    union {
        Scalar value;
        Variable *variable;
        Tensor *tensor;
        const char *function; // of an intrinsic
    };
    int count;
    Expr *args[];
};

// ---- Leaves

Expr *constant(Type type, Scalar value);
Expr *integer(int64_t value); // int64, the type of every index and extent
Expr *boolean(bool value);
Expr *number(Type type, double value);
Expr *like(const Expr *model, double value); // a number of the same type as `model`
Expr *lowest(Type type);                     // minus infinity for floats
Expr *highest(Type type);

// A variable distinct from all others. A range of [0, 0] in `description` means the type's own.
Expr *new_variable(Variable description);

// Axes are interned by position and extent. One of extent 1 is the constant 0.
Expr *axis_variable(int position, Expr *extent);
Expr *lane_variable(Expr *count);
Expr *accumulator(Type type);

// The index must be in range wherever the load's guard holds.
Expr *load(Tensor *tensor, Dims index);
Expr *load_if(Expr *guard, Tensor *tensor, Dims index);
Dims load_index(const Expr *load);
Expr *load_guard(const Expr *load);

// ---- Arithmetic. Both operands have one type.

Expr *binary(Op op, Expr *a, Expr *b);
Expr *unary(Op op, Expr *a);
Expr *add(Expr *a, Expr *b);
Expr *sub(Expr *a, Expr *b);
Expr *mul(Expr *a, Expr *b);
Expr *divide(Expr *a, Expr *b);
Expr *modulo(Expr *a, Expr *b);
Expr *ceil_divide(Expr *a, Expr *b); // for a positive integer b
Expr *minimum(Expr *a, Expr *b);
Expr *maximum(Expr *a, Expr *b);
Expr *clamp(Expr *x, Expr *low, Expr *high); // `high` wins if they cross
Expr *negate(Expr *a);
Expr *multiply_add(Expr *a, Expr *b, Expr *c);
Expr *round_to_code(Expr *x, Expr *low, Expr *high); // see OP_ROUND_WITHIN
Expr *plus(Expr *a, int64_t n);
Expr *times(Expr *a, int64_t n);
Expr *cast(Type type, Expr *a);
Expr *bitcast(Type type, Expr *a);

// The same int64, but no longer an index: arithmetic on it may wrap. See wrapping.h.
Expr *as_data(Expr *a);

Expr *less(Expr *a, Expr *b);
Expr *at_most(Expr *a, Expr *b);
Expr *equal(Expr *a, Expr *b);
Expr *differ(Expr *a, Expr *b);
Expr *within(Expr *index, Expr *extent); // 0 <= index < extent
Expr *both(Expr *a, Expr *b);
Expr *either(Expr *a, Expr *b);
Expr *invert(Expr *a);

// Both arms are evaluated, so their loads must be in range whatever the condition.
Expr *choose(Expr *condition, Expr *then, Expr *otherwise);

// As `choose`, but each arm loads only when it is the one chosen.
Expr *choose_guarded(Expr *condition, Expr *then, Expr *otherwise);

// options[position]. A schedule unrolls an axis that picks, and the options then share their work.
Expr *pick(Expr *position, Exprs options);

// A call of the vector function v_NAME, which the runtime defines for some instruction sets.
Expr *intrinsic(const char *name, Type type, Exprs args);

// ---- Questions

bool is_constant(const Expr *e);
bool is_value(const Expr *e, int64_t value);
bool is_true(const Expr *e);
bool is_false(const Expr *e);
bool is_variable(const Expr *e, VariableKind kind);
bool uses_axis(const Expr *e, int position);
bool expr_contains(Expr *e, const Expr *part);
Expr *logistic_operand(const Expr *e); // the u of 1 / (exp(u) + 1), or NULL

// The number that an extent is assumed to be when a choice has to be made at compile time.
int64_t typical_value(Expr *e);
void set_typical_value(Expr *variable, int64_t value);

// For messages, comments and dumps.
const char *expr_text(const Expr *e);

// ---- Walks. Each visits a shared part once.

// The same operation on other arguments, simplified.
Expr *expr_rebuild(Expr *e, Expr **args);

// Rebuilds bottom up, and passes each part through `change`. Parts with none of the flags in
// `wanted` are kept as they are. One Rewriter may serve many expressions, and shares its work.
typedef struct {
    Expr *(*change)(Expr *part, void *context);
    void *context;
    unsigned wanted;
    Table done;       // may be seeded with replacements
    bool makes_sizes; // see wrapping.h
} Rewriter;

Expr *rewrite(Rewriter *rewriter, Expr *e);
Expr *replace(Expr *e, Expr *old, Expr *replacement);

// Replaces all axes at once by position. Those whose entry is NULL stay.
typedef struct {
    Expr *at[2 * MAX_RANK];
} AxisValues;

Expr *substitute(Expr *e, const AxisValues *values);
Expr *substitute_axis(Expr *e, int position, Expr *value);
Expr *substitute_index(Expr *e, Dims index);

// Makes every load in `e` also depend on `guard`.
Expr *guard_loads(Expr *guard, Expr *e);

// Appends the parts with this operation that `seen` does not hold yet, innermost first.
void collect(Expr *e, Op op, Table *seen, Exprs *found);
Exprs parts_of(Expr *e, Op op);

// ---- For the simplifier and the evaluator

// As `expr_rebuild`, but blind to the difference between a model's arithmetic and an index's.
Expr *expr_apply(Expr *e, Expr **args);

// Interns an operation as it stands.
Expr *expr_make(Op op, Type type, int count, Expr **args);

// Applies an operation to known values. `operand_type` is that of the first.
Scalar scalar_apply(Op op, Type type, Type operand_type, const Scalar *args);
