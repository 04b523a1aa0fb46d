// Scalar expressions. Every text that is returned can stand as an operand as it is.
#include "targets/print/printer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *c_type(Type type) {
    if (is_float(type))
        return type == TYPE_F64 ? "double" : "float";
    return type == TYPE_BOOL ? "bool" : storage_type(type);
}

// The text of a short index may be 32 bits wide; that of any other int64 is always 64.
static bool is_short(const Printer *printer, const Expr *e) {
    return printer->dialect->has_short_indices && e->type == TYPE_I64 && !(e->flags & HAS_DATA) &&
           ((e->lo > INT32_MIN && e->hi <= INT32_MAX) ||
            (printer->short_indices && table_get(printer->short_indices, e)));
}

const char *index_type(const Printer *printer, const Expr *e) {
    return is_short(printer, e) ? "int32_t" : e->flags & IS_HALF ? "half_t" : c_type(e->type);
}

const char *storage_type(Type type) {
    if (type == TYPE_F32 || type == TYPE_F64)
        return c_type(type);
    return format("%sint%d_t", is_signed(type) && !is_float(type) ? "" : "u", 8 * type_bytes(type));
}

static const char *narrow_format(Type type) {
    return format("FORMAT_%s", upper_case(type_name(type)));
}

// The shortest digits that read back as the same number.
static const char *real_text(double value, bool is_double) {
    if (!isfinite(value))
        return format("(%s%s)", is_double ? "(double)" : "",
                      isnan(value) ? "NAN"
                      : value < 0  ? "-INFINITY"
                                   : "INFINITY");
    const char *digits = "";
    for (int precision = 6; precision <= 17; precision++) {
        digits = format("%.*g", precision, value);
        if ((is_double ? strtod(digits, NULL) : strtof(digits, NULL)) == value)
            break;
    }
    return format(signbit(value) ? "(%s%s%s)" : "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0",
                  is_double ? "" : "f");
}

static const char *constant_text(const Expr *e) {
    int64_t value = e->value.whole;
    if (is_float(e->type))
        return real_text(e->value.real, e->type == TYPE_F64);
    if (e->type == TYPE_BOOL)
        return value ? "true" : "false";
    if (e->type == TYPE_U64 || e->type == TYPE_U32)
        return format("%" PRIu64 "U", (uint64_t)value);
    return value == INT64_MIN ? "INT64_MIN"
                              : format(value < 0 ? "(%" PRId64 ")" : "%" PRId64, value);
}

// Converts any integer to the type, wrapping.
static const char *wrapped(Type type, const char *text) {
    int bits = type_bits(type);
    if (bits >= 8)
        return format("(%s)%s", c_type(type), text);
    int sign = is_signed(type) << (bits - 1);
    return format("(%s)(((%s & %d) ^ %d) - %d)", c_type(type), text, (1 << bits) - 1, sign, sign);
}

static const char *call(const char *function, const char *a, const char *b) {
    return format("%s(%s%s%s)", function, unparenthesized(a), b ? ", " : "",
                  b ? unparenthesized(b) : "");
}

const char *element_text(Printer *printer, const Expr *load) {
    return format("%s[%s]", array_name(printer, load->tensor),
                  unparenthesized(scalar_text_of(printer, load->args[0])));
}

static const char *load_text(Printer *printer, const Expr *e) {
    const char *text = element_text(printer, e);
    if (is_narrow(e->type))
        text = call("narrow_decode", text, narrow_format(e->type));
    else if (e->type == TYPE_BOOL)
        text = format("(%s != 0)", text);
    else if (type_bits(e->type) < 8)
        text = wrapped(e->type, text);
    if (is_true(load_guard(e)))
        return text;
    return format("(%s ? %s : %s)", scalar_text_of(printer, load_guard(e)), text,
                  constant_text(like(e, 0)));
}

void print_scalar_store(Printer *printer, Expr *target, Expr *value) {
    const char *text = unparenthesized(scalar_text_of(printer, value));
    if (is_narrow(target->type))
        text = format("(%s)%s", storage_type(target->type),
                      call("narrow_encode", text, narrow_format(target->type)));
    const char *place = element_text(printer, target);
    bool is_guarded = !is_true(load_guard(target));
    if (is_guarded)
        print_line(printer, "if (%s)",
                   unparenthesized(scalar_text_of(printer, load_guard(target))));
    print_line(printer, "%s%s = %s;", is_guarded ? "    " : "", place, text);
}

static const char *cast_text(Type to, Type from, const char *a) {
    if (is_float(to)) {
        a = type_carrier(from) == type_carrier(to) ? a : format("(%s)%s", c_type(to), a);
        return is_narrow(to) ? call("narrow_round", a, narrow_format(to)) : a;
    }
    return wrapped(to,
                   !is_float(from)
                       ? a
                       : call(from == TYPE_F64 ? "truncate_double" : "truncate_float", a, NULL));
}

static const char *bitcast_text(Type to, Type from, const char *a) {
    if (is_narrow(from))
        a = call("narrow_encode", a, narrow_format(from));
    else if (is_float(from))
        a = call(from == TYPE_F64 ? "double_bits" : "float_bits", a, NULL);
    if (is_narrow(to))
        return call("narrow_decode", format("(uint32_t)%s & %d", a, (1 << type_bits(to)) - 1),
                    narrow_format(to));
    if (is_float(to))
        return call(to == TYPE_F64 ? "double_from_bits" : "float_from_bits",
                    format("(uint%d_t)%s", type_bits(to), a), NULL);
    return wrapped(to, a);
}

static const char *real_operation(const Printer *printer, const Expr *e, const char *const *args) {
    bool is_double = e->type == TYPE_F64;
    const char *suffix = is_double ? "" : printer->dialect->float_suffix;
    switch (e->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV: return format("(%s %s %s)", args[0], op_name(e->op), args[1]);
    case OP_NEGATE: return format("(-%s)", args[0]);
    case OP_MIN:
    case OP_MAX: return call(format("%s_%s", op_name(e->op), c_type(e->type)), args[0], args[1]);
    case OP_FMA:
        return format(is_double ? "(%s * %s + %s)" : "FMA(%s, %s, %s)", args[0], args[1], args[2]);
    default:
        return call(format("%s%s", e->op == OP_MOD ? "fmod" : op_name(e->op), suffix), args[0],
                    args[1]);
    }
}

// Index arithmetic, written as a person would: no parentheses that precedence makes needless.
static const char *index_operation(const Printer *printer, const Expr *e, const char *a,
                                   const char *b) {
    const Expr *left = e->args[0];
    const Expr *right = e->args[1];
    bool is_sum = e->op == OP_ADD;
    if (!is_short(printer, e) && is_short(printer, left) && is_short(printer, right))
        a = wrapped(TYPE_I64, a);
    else if (!(left->flags & HAS_WRAP) && (left->op == OP_MUL || (is_sum && left->op == OP_ADD)))
        a = unparenthesized(a);
    if (is_sum && is_constant(right) && right->lo < 0 && right->lo != INT64_MIN)
        return format("(%s - %" PRId64 ")", a, -right->lo);
    return format("(%s %s %s)", a, op_name(e->op),
                  is_sum && right->op == OP_MUL ? unparenthesized(b) : b);
}

// The helpers are those of bundle_prelude.cl.
static const char *short_division(const Printer *printer, const Expr *e, const char *a,
                                  const char *b) {
    const Expr *divider = table_get(printer->dividers, e->args[1]);
    const char *kind = e->args[0]->lo < 0 ? "floor" : "fast";
    if (divider)
        return format("%s_%s_by(%s, %s, %s)", kind, e->op == OP_DIV ? "div" : "mod",
                      unparenthesized(a), unparenthesized(b),
                      (const char *)table_get(&printer->variables, divider));
    if (e->args[0]->lo >= 0 && e->args[1]->lo > 0)
        return format("(%s %s %s)", a, op_name(e->op), b);
    return call(e->op == OP_DIV ? "floor_div_int32" : "floor_mod_int32", a, b);
}

static const char *integer_division(const Printer *printer, const Expr *e, const char *a,
                                    const char *b) {
    const char *name = e->op == OP_DIV ? "div" : "mod";
    if (printer->dividers && is_short(printer, e->args[0]) && is_short(printer, e->args[1])) {
        const char *text = short_division(printer, e, a, b);
        return is_short(printer, e) ? text : wrapped(TYPE_I64, text);
    }
    if (e->type == TYPE_U64)
        return call(format("unsigned_%s", name), a, b);
    if (e->type == TYPE_I64 && e->args[0]->lo >= 0 && e->args[1]->lo > 0)
        return format("(%s %s %s)", a, op_name(e->op), b);
    // Only the divisor's zero is left to test for, as with most open sizes.
    if (e->type == TYPE_I64 && e->args[0]->lo >= 0 && e->args[1]->lo == 0)
        return format("(int64_t)%s", call(format("unsigned_%s", name), a, b));
    const char *text = call(format("floor_%s", name), a, b);
    return e->type == TYPE_I64 ? text : wrapped(e->type, text);
}

static const char *integer_operation(const Printer *printer, const Expr *e, const char *a,
                                     const char *b) {
    Type type = e->type;
    // Signed overflow is undefined in C, so what may wrap is computed unsigned.
    const char *wide = type_bits(type) == 64 ? "(uint64_t)" : "(uint32_t)";
    switch (e->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
        if (type == TYPE_I64 && !(e->flags & HAS_WRAP))
            return index_operation(printer, e, a, b);
        return wrapped(type, format("(%s%s %s %s%s)", wide, a, op_name(e->op), wide, b));
    case OP_DIV:
    case OP_MOD: return integer_division(printer, e, a, b);
    case OP_MIN:
    case OP_MAX: {
        if (is_short(printer, e) && is_short(printer, e->args[0]) && is_short(printer, e->args[1]))
            return call(format("%s_int32", op_name(e->op)), a, b);
        if (type == TYPE_I32)
            return call(format("%s_int32", op_name(e->op)), a, b);
        const char *text =
            call(format("%s_%s", op_name(e->op), type == TYPE_U64 ? "unsigned" : "int"), a, b);
        return type_bits(type) == 64 ? text : wrapped(type, text);
    }
    case OP_SHL:
    case OP_SHR:
        if (!is_constant(e->args[1]) || e->args[1]->lo < 0 || e->args[1]->lo >= type_bits(type))
            b = format("(%s & %d)", b, type_bits(type) - 1);
        return wrapped(type,
                       format("(%s%s %s %s)", e->op == OP_SHL ? wide : format("(%s)", c_type(type)),
                              a, op_name(e->op), b));
    case OP_NOT: return wrapped(type, format("(~%s)", a));
    case OP_SIZE_PRODUCT: return call("size_product", a, b);
    default: return wrapped(type, format("(%s %s %s)", a, op_name(e->op), b));
    }
}

static const char *logic_operation(const Expr *e, const char *a, const char *b) {
    // A branch on a mask's element would be mispredicted, and would keep its loop from vectors.
    if ((e->op == OP_AND || e->op == OP_OR) && e->args[1]->op == OP_LOAD)
        return format("(bool)(%s %s %s)", a, op_name(e->op), b);
    switch (e->op) {
    case OP_NOT: return format("(!%s)", a);
    case OP_AND: return format("(%s && %s)", e->args[0]->op == OP_AND ? unparenthesized(a) : a, b);
    case OP_OR: return format("(%s || %s)", a, b);
    case OP_XOR: return format("(%s != %s)", a, b);
    default: return format("(%s %s %s)", a, op_name(e->op), b);
    }
}

static const char *choice_text(Printer *printer, Expr *e) {
    const char *selector = scalar_text_of(printer, e->args[0]);
    if (e->op == OP_PICK && e->args[0]->count && !name_of(printer, e->args[0]) &&
        !printer->lane_loop)
        selector = maybe_name(printer, e->args[0], "int64_t", selector, true);
    Text text = {0};
    for (int i = 1; i < e->count - 1; i++)
        text_printf(&text, "%s%s ? %s : ", selector,
                    e->op == OP_PICK ? format(" == %d", i - 1) : "",
                    scalar_text_of(printer, e->args[i]));
    const char *choice =
        format("(%s%s)", text_string(&text), scalar_text_of(printer, e->args[e->count - 1]));
    // A choice between small literals would have type int.
    return is_integer(e->type) && !is_short(printer, e) ? wrapped(e->type, choice) : choice;
}

static const char *word_text(Printer *printer, const Expr *first) {
    bool is_aligned = printer->dialect->tells_alignment &&
                      is_value(modulo(first->args[0], integer(4 / type_bytes(first->type))), 0);
    const char *text =
        format("load_word%s(&%s)", is_aligned ? "_aligned" : "", element_text(printer, first));
    return is_true(load_guard(first))
               ? text
               : format("(%s ? %s : 0)", scalar_text_of(printer, load_guard(first)), text);
}

static const char *operation_text(Printer *printer, Expr *e) {
    if (e->op == OP_LOAD)
        return load_text(printer, e);
    if (e->op == OP_SELECT || e->op == OP_PICK)
        return choice_text(printer, e);
    if (op_info(e->op)->class == CLASS_LANE_FOLD)
        return call(format(is_float(e->type) ? "v_%s" : "v_int_%s", op_name(e->op)),
                    vector_text_of(printer, e->args[0]), NULL);
    if (e->op == OP_WORD)
        return word_text(printer, e->args[0]);
    const char *args[3] = {0};
    for (int i = 0; i < e->count; i++)
        args[i] = scalar_text_of(printer, e->args[i]);
    if (e->op == OP_INTRINSIC)
        return call(e->function, args[0], args[2] ? format("(%s, %s)", args[1], args[2]) : args[1]);
    if (e->op == OP_ROUND_WITHIN)
        return format("round_within(%s, %s, %s)", unparenthesized(args[0]), args[1], args[2]);
    if (e->op == OP_AS_DATA)
        return is_short(printer, e->args[0]) ? wrapped(TYPE_I64, args[0]) : args[0];
    if (e->op == OP_CAST || e->op == OP_BITCAST)
        return (e->op == OP_CAST ? cast_text : bitcast_text)(e->type, e->args[0]->type, args[0]);
    if (e->type == TYPE_BOOL)
        return logic_operation(e, args[0], args[1]);
    return is_float(e->type) ? real_operation(printer, e, args)
                             : integer_operation(printer, e, args[0], args[1]);
}

const char *scalar_text_of(Printer *printer, Expr *e) {
    if (is_constant(e))
        return constant_text(e);
    const char *name = printer->lane_loop ? table_get(&printer->lane_loop->bound, e) : NULL;
    if (name)
        return name;
    if (e->op == OP_VARIABLE)
        table_add(&printer->printed, e);
    name = e->op == OP_VARIABLE ? table_get(&printer->variables, e) : name_of(printer, e);
    if (name && e->flags & IS_VECTOR)
        return format(e->type == TYPE_BOOL ? "v_mask_lane(%s, lane)"
                      : is_float(e->type)  ? "v_lane(%s, lane)"
                                           : "v_int_lane(%s, lane)",
                      name);
    if (name || e->op == OP_VARIABLE)
        return name ? name : outer_name(printer, e);
    return maybe_name(printer, e, index_type(printer, e), operation_text(printer, e), false);
}
