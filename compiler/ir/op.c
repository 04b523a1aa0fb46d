#include "compiler/ir/op.h"

// clang-format off
static const OpInfo table[OP_COUNT] = {
#define X(op, name, arity, class, operands, cycles, flops)                                         \
    [op] = {name, arity, CLASS_##class, TAKES_##operands, cycles, flops},
    OPERATIONS(X)
#undef X
#define X(op, name, cycles) [op] = {#name, 1, CLASS_FUNCTION, TAKES_FLOATS, cycles, 1},
    MATH_FUNCTIONS(X)
#undef X
};
// clang-format on

const OpInfo *op_info(Op op) {
    return &table[op];
}

const char *op_name(Op op) {
    return table[op].name;
}
