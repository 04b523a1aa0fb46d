// The operations of expressions, as one table. Their order means nothing.
#pragma once

typedef enum {
    CLASS_LEAF,
    CLASS_ARITHMETIC, // one quick instruction
    CLASS_DIVISION,
    CLASS_BITWISE,
    CLASS_COMPARISON,
    CLASS_CONVERSION,
    CLASS_CHOICE,
    CLASS_FUNCTION,  // anything else that computes a value from values
    CLASS_LANE_FOLD, // makes one scalar of a vector's lanes
} OpClass;

typedef enum { TAKES_ANY, TAKES_FLOATS, TAKES_INTEGERS } OpOperands; // bool counts as an integer

enum { VARIADIC = -1 };
enum { LIBRARY_CALL = 8 }; // the cycles of a function such as exp

// The functions of <math.h> that take one float: X(op, name, cycles).
// clang-format off
#define MATH_FUNCTIONS(X)                                                                          \
    X(OP_ABS, fabs, 0.5)               X(OP_SQRT, sqrt, LIBRARY_CALL)                              \
    X(OP_EXP, exp, LIBRARY_CALL)       X(OP_EXPM1, expm1, LIBRARY_CALL)                            \
    X(OP_LOG, log, LIBRARY_CALL)       X(OP_LOG1P, log1p, LIBRARY_CALL)                            \
    X(OP_SIN, sin, LIBRARY_CALL)       X(OP_COS, cos, LIBRARY_CALL)                                \
    X(OP_TAN, tan, LIBRARY_CALL)       X(OP_ASIN, asin, LIBRARY_CALL)                              \
    X(OP_ACOS, acos, LIBRARY_CALL)     X(OP_ATAN, atan, LIBRARY_CALL)                              \
    X(OP_SINH, sinh, LIBRARY_CALL)     X(OP_COSH, cosh, LIBRARY_CALL)                              \
    X(OP_TANH, tanh, LIBRARY_CALL)     X(OP_ASINH, asinh, LIBRARY_CALL)                            \
    X(OP_ACOSH, acosh, LIBRARY_CALL)   X(OP_ATANH, atanh, LIBRARY_CALL)                            \
    X(OP_ERF, erf, LIBRARY_CALL)       X(OP_FLOOR, floor, LIBRARY_CALL)                            \
    X(OP_CEIL, ceil, LIBRARY_CALL)     X(OP_RINT, rint, LIBRARY_CALL)

// The rest: X(op, name, arity, class, operands, cycles, flops). OpInfo explains the columns.
#define OPERATIONS(X)                                                                              \
    X(OP_CONST,        "constant",     0,        LEAF,       ANY,      0,   0)                     \
    X(OP_VARIABLE,     "variable",     0,        LEAF,       ANY,      0.5, 0)                     \
    /* One index for each axis, then the guard. It gives zero if the guard is false. */            \
    X(OP_LOAD,         "load",         VARIADIC, LEAF,       ANY,      0.5, 0)                     \
    X(OP_ADD,          "+",            2,        ARITHMETIC, ANY,      0.5, 1)                     \
    X(OP_SUB,          "-",            2,        ARITHMETIC, ANY,      0.5, 1)                     \
    X(OP_MUL,          "*",            2,        ARITHMETIC, ANY,      0.5, 1)                     \
    /* Integers round down, and their remainder takes the divisor's sign. Floats use fmod. */      \
    X(OP_DIV,          "/",            2,        DIVISION,   ANY,      4,   1)                     \
    X(OP_MOD,          "%",            2,        DIVISION,   ANY,      0.5, 1)                     \
    /* NaN wins in both. */                                                                        \
    X(OP_MIN,          "min",          2,        ARITHMETIC, ANY,      0.5, 1)                     \
    X(OP_MAX,          "max",          2,        ARITHMETIC, ANY,      0.5, 1)                     \
    X(OP_POW,          "pow",          2,        FUNCTION,   FLOATS,   LIBRARY_CALL, 1)            \
    X(OP_NEGATE,       "negate",       1,        FUNCTION,   ANY,      0.5, 1)                     \
    /* a * b + c, rounded once where the target can. */                                            \
    X(OP_FMA,          "fma",          3,        FUNCTION,   ANY,      0.5, 2)                     \
    /* See size_product in the runtime. */                                                         \
    X(OP_SIZE_PRODUCT, "size_product", 2,        FUNCTION,   ANY,      0.5, 0)                     \
    /* These four are logical on bool. */                                                          \
    X(OP_AND,          "&",            2,        BITWISE,    INTEGERS, 0.5, 0)                     \
    X(OP_OR,           "|",            2,        BITWISE,    INTEGERS, 0.5, 0)                     \
    X(OP_XOR,          "^",            2,        BITWISE,    INTEGERS, 0.5, 0)                     \
    X(OP_NOT,          "not",          1,        BITWISE,    INTEGERS, 0.5, 0)                     \
    /* The count is taken modulo the type's width. */                                              \
    X(OP_SHL,          "<<",           2,        BITWISE,    INTEGERS, 0.5, 0)                     \
    X(OP_SHR,          ">>",           2,        BITWISE,    INTEGERS, 0.5, 0)                     \
    X(OP_LESS,         "<",            2,        COMPARISON, ANY,      0.5, 0)                     \
    X(OP_AT_MOST,      "<=",           2,        COMPARISON, ANY,      0.5, 0)                     \
    X(OP_EQUAL,        "==",           2,        COMPARISON, ANY,      0.5, 0)                     \
    X(OP_CAST,         "cast",         1,        CONVERSION, ANY,      0.5, 0)                     \
    X(OP_BITCAST,      "bitcast",      1,        CONVERSION, ANY,      0.5, 0)                     \
    /* An int64 as it is, but no longer an index; see wrapping.h. */                               \
    X(OP_AS_DATA,      "as_data",      1,        CONVERSION, INTEGERS, 0,   0)                     \
    /* A float32 as the nearest int32 within two whole bounds. NaN gives the lower. */             \
    X(OP_ROUND_WITHIN, "round_within", 3,        CONVERSION, ANY,      1.5, 0)                     \
    /* A condition, then its two values; a position, then the options. */                          \
    X(OP_SELECT,       "select",       3,        CHOICE,     ANY,      0.5, 0)                     \
    X(OP_PICK,         "pick",         VARIADIC, CHOICE,     ANY,      0.5, 0)                     \
    /* The rest appear only in kernels. */                                                         \
    X(OP_LANE_SUM,     "lane_sum",     1,        LANE_FOLD,  ANY,      0.5, 0)                     \
    X(OP_LANE_PRODUCT, "lane_product", 1,        LANE_FOLD,  ANY,      0.5, 0)                     \
    X(OP_LANE_MIN,     "lane_min",     1,        LANE_FOLD,  ANY,      0.5, 0)                     \
    X(OP_LANE_MAX,     "lane_max",     1,        LANE_FOLD,  ANY,      0.5, 0)                     \
    /* The 32 bits that begin at the element which its argument loads. */                          \
    X(OP_WORD,         "word",         1,        CONVERSION, ANY,      0.5, 0)                     \
    /* The float32 of a value that IS_HALF. */                                                     \
    X(OP_FROM_HALF,    "from_half",    1,        CONVERSION, ANY,      0.5, 0)                     \
    /* A vector function of the runtime that only a microkernel knows; see `intrinsic`. */         \
    X(OP_INTRINSIC,    "intrinsic",    VARIADIC, FUNCTION,   ANY,      0.5, 0)

#define X(op, ...) op,
typedef enum { OPERATIONS(X) MATH_FUNCTIONS(X) OP_COUNT } Op;
#undef X
// clang-format on

typedef struct {
    const char *name; // in dumps and messages, and mostly in generated code too
    int arity;
    OpClass class;
    OpOperands operands;
    double cycles; // roughly, for one vector. Fusion weighs formulas by it
    int flops;     // as `dnnc inspect` counts them, for floats
} OpInfo;

const OpInfo *op_info(Op op);
const char *op_name(Op op);
