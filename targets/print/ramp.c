#include "targets/print/ramp.h"

#include "compiler/ir/polynomial.h"

#include <stdlib.h>

Expr *lane_count(const Expr *lane) {
    return plus(lane->variable->most, 1);
}

Expr *find_lane(const Printer *printer, Expr *e) {
    Exprs variables = parts_of(e, OP_VARIABLE);
    Expr *found = NULL;
    FOR_EACH (variable, variables)
        if (is_variable(variable, VARIABLE_LANE) &&
            (!found || is_value(lane_count(found), printer->dialect->lanes)))
            found = variable;
    return found;
}

bool is_vector(const Expr *e) {
    return e->flags & IS_VECTOR;
}

bool is_float32(const Expr *e) {
    return type_carrier(e->type) == TYPE_F32;
}

Ramp ramp_of(const Printer *printer, Expr *index) {
    Expr *lane = find_lane(printer, index);
    Expr *stride = lane ? stride_of(index, lane) : NULL;
    Expr *start = stride ? sub(index, mul(stride, lane)) : index;
    return is_vector(start) || !stride || is_vector(stride)
               ? (Ramp){0}
               : (Ramp){start, stride, lane_count(lane)};
}

static bool has_short_stride(Ramp ramp) {
    enum { LONGEST = 1 << 15 };
    return ramp.stride && is_constant(ramp.stride) && ramp.stride->lo &&
           ramp.stride->lo > -LONGEST && ramp.stride->lo < LONGEST;
}

// A number from a tensor may be so large that a difference overflows. No index is near this bound.
static Expr *tamed(Expr *e) {
    const int64_t far = (int64_t)1 << 56;
    return e->flags & HAS_DATA ? clamp(e, integer(-far), integer(far)) : e;
}

Ramp threshold_of(const Printer *printer, const Expr *e) {
    if (e->args[0]->type != TYPE_I64)
        return (Ramp){0};
    for (int i = 0; i < 2; i++)
        if (is_vector(e->args[i]) && e->args[i]->flags & HAS_DATA)
            return (Ramp){0};
    Ramp ramp = ramp_of(printer, plus(sub(tamed(e->args[1]), tamed(e->args[0])), e->op != OP_LESS));
    bool is_served = has_short_stride(ramp) && (e->op != OP_EQUAL || llabs(ramp.stride->lo) == 1);
    return is_served ? ramp : (Ramp){0};
}

bool is_shuffled(Ramp ramp) {
    return ramp.stride && is_constant(ramp.stride) &&
           (ramp.stride->lo == -1 || (ramp.stride->lo >= 2 && ramp.stride->lo <= 4));
}

static bool is_16_bit_float(Type type) {
    return type == TYPE_F16 || type == TYPE_BF16;
}

// Local and private memory only have the accesses of whole vectors of 32-bit elements.
static bool is_contiguous_access(const Printer *printer, Expr *access) {
    Type type = access->type;
    Ramp ramp = ramp_of(printer, access->args[0]);
    if (!ramp.stride || !is_value(ramp.stride, 1) || is_vector(load_guard(access)))
        return false;
    if (access->tensor->storage == STORAGE_LOCAL || table_get(&printer->variables, access->tensor))
        return (type == TYPE_F32 || type == TYPE_I32) &&
               is_value(ramp.count, printer->dialect->lanes);
    return type == TYPE_F32 || type == TYPE_BOOL || is_16_bit_float(type) ||
           (fits_int32(type) && type_bits(type) >= 8);
}

bool is_native_store(const Printer *printer, Expr *target) {
    return is_contiguous_access(printer, target);
}

static bool is_native_load(const Printer *printer, Expr *e) {
    if (e->tensor->storage == STORAGE_LOCAL)
        return is_contiguous_access(printer, e);
    Ramp ramp = ramp_of(printer, e->args[0]);
    bool has_mask = is_vector(load_guard(e));
    if (e->type == TYPE_F32)
        return ramp.stride && (!has_mask || is_value(ramp.stride, 1) ||
                               (is_shuffled(ramp) && ramp.stride->lo > 0));
    return is_contiguous_access(printer, e) ||
           (is_shuffled(ramp) && !has_mask &&
            (e->type == TYPE_U8 || e->type == TYPE_I8 || e->type == TYPE_I32));
}

static bool is_native_cast(const Printer *printer, const Expr *e) {
    Type from = e->args[0]->type;
    if (from == TYPE_I64)
        return (e->type == TYPE_I32 || e->type == TYPE_F32) && !(e->flags & HAS_DATA) &&
               has_short_stride(ramp_of(printer, e->args[0]));
    if (fits_int32(e->type))
        return fits_int32(from) || from == TYPE_BOOL || is_float32(e->args[0]);
    if (e->type == TYPE_F32)
        return is_float32(e->args[0]) || fits_int32(from) || from == TYPE_BOOL;
    return is_16_bit_float(e->type) && is_float32(e->args[0]);
}

bool is_native(const Printer *printer, Expr *e) {
    switch (e->op) {
    case OP_VARIABLE: return !is_variable(e, VARIABLE_LANE);
    case OP_LOAD: return is_native_load(printer, e);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_MIN:
    case OP_MAX:
    case OP_MOD:
    case OP_DIV: return is_float32(e) || fits_int32(e->type);
    case OP_SELECT: return is_float32(e) || fits_int32(e->type) || e->type == TYPE_BOOL;
    case OP_NEGATE:
    case OP_FMA:
#define MATH_CASE(op, name, cycles) case op:
        MATH_FUNCTIONS(MATH_CASE)
#undef MATH_CASE
    case OP_POW: return is_float32(e);
    case OP_ROUND_WITHIN:
    case OP_FROM_HALF:
    case OP_WORD:
    case OP_INTRINSIC: return true;
    case OP_CAST: return is_native_cast(printer, e);
    case OP_LESS:
    case OP_AT_MOST:
    case OP_EQUAL:
        return is_float32(e->args[0]) || fits_int32(e->args[0]->type) ||
               (e->op == OP_EQUAL && e->args[0]->type == TYPE_BOOL) ||
               threshold_of(printer, e).stride;
    case OP_SHL:
    case OP_SHR: return fits_int32(e->type) && !is_vector(e->args[1]);
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT: return e->type == TYPE_BOOL || fits_int32(e->type);
    default: return false;
    }
}
