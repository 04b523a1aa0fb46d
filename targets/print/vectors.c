// Vector expressions: float32 values, integers of up to 32 bits, and masks. Whatever the runtime's
// vector headers cannot do is done one lane at a time, so a schedule may vectorise any formula.
#include "targets/print/ramp.h"

#include <string.h>

const char *vector_type(const Expr *e) {
    if (e->flags & IS_HALF)
        return "vhalf";
    return e->type == TYPE_BOOL ? "vmask" : is_float(e->type) ? "vfloat" : "vint";
}

static const char *argument(Printer *printer, Expr *e) {
    return unparenthesized(vector_text_of(printer, e));
}

static const char *scalar_argument(Printer *printer, Expr *e) {
    return unparenthesized(scalar_text_of(printer, e));
}

static const char *address_text(Printer *printer, const Expr *access, Expr *start) {
    const char *name = array_name(printer, access->tensor);
    return is_value(start, 0) ? name : format("%s + %s", name, scalar_text_of(printer, start));
}

static const char *element_suffix(const Expr *access) {
    return access->type == TYPE_F32 ? "" : format("_%s", type_name(access->type));
}

// Of a whole vector's load or store. OpenCL C 1.2 has no pointers to more than one kind of memory.
static const char *access_suffix(const Printer *printer, const Expr *access, Ramp ramp) {
    if (access->flags & IS_HALF)
        return "_half";
    const char *space = "";
    if (table_get(&printer->variables, access->tensor))
        space = "_private";
    else if (printer->dialect->tells_alignment && !access->tensor->layout.is_unaligned &&
             access->type != TYPE_BOOL &&
             (type_bits(access->type) != 16 || access->type == TYPE_F16) &&
             is_value(modulo(ramp.start, integer(printer->dialect->lanes)), 0))
        space = is_local(access->tensor) ? "_local" : "_aligned";
    return format("%s%s", element_suffix(access), space);
}

static const char *load_text(Printer *printer, const Expr *e) {
    Ramp ramp = ramp_of(printer, e->args[0]);
    Expr *guard = load_guard(e);
    bool is_partial = !is_value(ramp.count, printer->dialect->lanes);
    const char *address = address_text(printer, e, ramp.start);
    const char *count = scalar_argument(printer, ramp.count);
    if (is_vector(guard))
        return format(
            "v_load_%s, %s%s)",
            is_shuffled(ramp) ? format("every_where(%s, %d", address, (int)ramp.stride->lo)
                              : format("where(%s", address),
            vector_text_of(printer, guard), is_partial ? format(" & v_first(%s)", count) : "");
    const char *text = format("v_load%s(%s)", access_suffix(printer, e, ramp), address);
    if (!is_value(ramp.stride, 1))
        text = format("v_load_%s%s(%s, %s, %s)", is_shuffled(ramp) ? "every" : "strided",
                      element_suffix(e), address, scalar_argument(printer, ramp.stride), count);
    else if (is_partial)
        text = format("v_load_first%s(%s, %s)", element_suffix(e), address, count);
    return is_true(guard) ? text
                          : format("(%s ? %s : %s)", scalar_text_of(printer, guard), text,
                                   vector_text_of(printer, like(e, 0)));
}

// Brings 32-bit lanes into a type's range.
static const char *wrapped_lanes(Type type, const char *text) {
    int bits = type_bits(type);
    return bits == 32        ? text
           : is_signed(type) ? format("v_sign_extend(%s, %d)", unparenthesized(text), bits)
                             : format("(%s & %d)", text, (1 << bits) - 1);
}

static const char *cast_text(const Expr *e, const char *a) {
    const Expr *from = e->args[0];
    if (from->type == TYPE_BOOL)
        return format(is_float(e->type) ? "v_select(%s, v_splat(1.0f), v_splat(0.0f))" : "(%s & 1)",
                      a);
    if (is_narrow(e->type))
        return format("v_round_%s(%s)", type_name(e->type), unparenthesized(a));
    if (is_float(e->type))
        return is_float(from->type) ? a : format("v_to_float(%s)", unparenthesized(a));
    if (is_float(from->type))
        return wrapped_lanes(e->type, format("v_truncate(%s)", unparenthesized(a)));
    bool fits = from->lo >= type_lowest(e->type) && from->hi <= type_highest(e->type);
    return fits ? a : wrapped_lanes(e->type, a);
}

static const char *integer_text(const Expr *e, const char *const *args, Strings plain) {
    switch (e->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
        if (!(e->flags & HAS_WRAP))
            return format("(%s %s %s)", args[0], op_name(e->op), args[1]);
        // Signed overflow is undefined, in vectors too.
        return wrapped_lanes(e->type, format("AS_INTS(AS_UNSIGNED(%s) %s AS_UNSIGNED(%s))",
                                             plain.at[0], op_name(e->op), plain.at[1]));
    case OP_MIN:
    case OP_MAX:
    case OP_SELECT: return format("v_int_%s(%s)", op_name(e->op), join(plain, ", "));
    case OP_DIV:
    case OP_MOD:
        return wrapped_lanes(
            e->type, format("v_int_%s(%s)", e->op == OP_DIV ? "div" : "mod", join(plain, ", ")));
    case OP_NOT: return wrapped_lanes(e->type, format("(~%s)", args[0]));
    case OP_ROUND_WITHIN: return format("v_%s(%s)", op_name(e->op), join(plain, ", "));
    default: return format("(%s %s %s)", args[0], op_name(e->op), args[1]);
    }
}

// The mask of the lanes in which 0 < start + stride * lane.
static const char *positive_lanes(Printer *printer, Expr *start, Expr *stride) {
    if (stride->lo < 0)
        return format("v_first(%s)", scalar_argument(printer, ceil_divide(start, negate(stride))));
    return format("(~v_first(%s))",
                  scalar_argument(printer, plus(divide(negate(start), stride), 1)));
}

static const char *comparison_text(Printer *printer, const Expr *e) {
    if (e->args[0]->type != TYPE_I64) {
        const char *a = vector_text_of(printer, e->args[0]);
        return format("(vmask)(%s %s %s)", a, op_name(e->op), vector_text_of(printer, e->args[1]));
    }
    Ramp ramp = threshold_of(printer, e);
    if (e->op != OP_EQUAL)
        return positive_lanes(printer, ramp.start, ramp.stride);
    return format("v_only(%s)",
                  scalar_argument(printer, mul(sub(integer(1), ramp.start), ramp.stride)));
}

static const char *shift_text(Printer *printer, const Expr *e) {
    const char *value = vector_text_of(printer, e->args[0]);
    Expr *count = cast(TYPE_I32, e->args[1]);
    const char *bits =
        scalar_text_of(printer, binary(OP_AND, count, like(count, type_bits(e->type) - 1)));
    if (e->op == OP_SHR)
        return format("(%s >> %s)", value, bits);
    return wrapped_lanes(e->type, format("AS_INTS(AS_UNSIGNED(%s) << %s)", value, bits));
}

// A word for each lane, the first of which begins with `first`: a load, or an int8 one as int16.
static const char *words_text(Printer *printer, Expr *first) {
    const Expr *access = first->op == OP_CAST ? first->args[0] : first;
    Ramp ramp = ramp_of(printer, access->args[0]);
    const char *address = address_text(printer, access, ramp.start);
    if (access != first)
        return format("v_load_pairs(%s)", address);
    const char *text =
        is_value(ramp.count, printer->dialect->lanes)
            ? format("v_load_words(%s)", address)
            : format("v_load_first_words(%s, %s)", address, scalar_argument(printer, ramp.count));
    return is_true(load_guard(access)) ? text
                                       : format("(%s ? %s : v_int_splat(0))",
                                                scalar_text_of(printer, load_guard(access)), text);
}

static const char *intrinsic_text(Printer *printer, const Expr *e) {
    Strings args = {0};
    for (int i = 0; i < e->count; i++)
        PUSH(args, argument(printer, e->args[i]));
    return format("v_%s(%s)", e->function, join(args, ", "));
}

static const char *sigmoid_text(Printer *printer, Expr *exponent) {
    return exponent->op == OP_NEGATE ? format("v_sigmoid(%s)", argument(printer, exponent->args[0]))
                                     : format("v_sigmoid(-%s)", vector_text_of(printer, exponent));
}

// The test in exp(x < least ? -inf : x), if it leaves no subnormal results; or NULL.
static const Expr *cut_off_of(const Expr *e) {
    const Expr *choice = e->op == OP_EXP && e->args[0]->op == OP_SELECT ? e->args[0] : NULL;
    const Expr *test = choice && choice->args[1] == lowest(TYPE_F32) ? choice->args[0] : NULL;
    return test && test->op == OP_LESS && test->args[0] == choice->args[2] &&
                   is_constant(test->args[1]) && test->args[1]->value.real >= -80
               ? test
               : NULL;
}

static const char *native_text(Printer *printer, Expr *e) {
    const Expr *cut_off = e->flags & IS_HALF ? NULL : cut_off_of(e);
    if (cut_off)
        return format("v_exp_above(%s, %s)", argument(printer, cut_off->args[0]),
                      scalar_argument(printer, cut_off->args[1]));
    if (logistic_operand(e) && e->type == TYPE_F32 && !(e->flags & IS_HALF))
        return sigmoid_text(printer, logistic_operand(e));
    if (e->op == OP_LOAD)
        return load_text(printer, e);
    if (e->op == OP_WORD)
        return words_text(printer, e->args[0]);
    if (e->op == OP_INTRINSIC)
        return intrinsic_text(printer, e);
    if (e->op == OP_SHL || e->op == OP_SHR)
        return shift_text(printer, e);
    if (e->op == OP_CAST && e->args[0]->type == TYPE_I64) {
        Ramp ramp = ramp_of(printer, e->args[0]);
        return format("v_%sramp(%s, %d)", is_float(e->type) ? "" : "int_",
                      scalar_argument(printer, ramp.start), (int)ramp.stride->lo);
    }
    if (op_info(e->op)->class == CLASS_COMPARISON)
        return comparison_text(printer, e);
    bool is_uniform_choice = e->op == OP_SELECT && !is_vector(e->args[0]);
    const char *args[3] = {0};
    Strings plain = {0};
    for (int i = 0; i < e->count; i++) {
        args[i] = i == 0 && is_uniform_choice ? scalar_text_of(printer, e->args[i])
                                              : vector_text_of(printer, e->args[i]);
        PUSH(plain, unparenthesized(args[i]));
    }
    if (is_uniform_choice)
        return format("(%s ? %s : %s)", args[0], args[1], args[2]);
    if (e->op == OP_NEGATE || (e->op == OP_NOT && e->type == TYPE_BOOL))
        return format("(%c%s)", e->op == OP_NOT ? '~' : '-', args[0]);
    if (e->op == OP_CAST)
        return cast_text(e, args[0]);
    if (is_integer(e->type) || (e->op == OP_SELECT && e->type == TYPE_BOOL))
        return integer_text(e, args, plain);
    if (e->op == OP_MOD)
        return format("v_fmod(%s)", join(plain, ", "));
    if (!strpbrk(op_name(e->op), "+-*/&|^")) {
        // A constant bound is never NaN, which saves a test.
        bool is_bound = (e->op == OP_MIN || e->op == OP_MAX) && is_constant(e->args[1]) &&
                        e->args[1]->value.real == e->args[1]->value.real;
        return format("v_%s(%s)",
                      !is_bound         ? op_name(e->op)
                      : e->op == OP_MIN ? "at_most"
                                        : "at_least",
                      join(plain, ", "));
    }
    return format("(%s %s %s)", args[0], op_name(e->op), args[1]);
}

// Computes as vectors those operands of a lane-by-lane expression that can be.
static void name_native_parts(Printer *printer, Expr *e, Table *seen) {
    if (!is_vector(e) || !e->count || name_of(printer, e) || !table_add(seen, e))
        return;
    if (e->type != TYPE_BOOL && e->op != OP_LOAD && is_native(printer, e)) {
        const char *text = vector_text_of(printer, e);
        if (!name_of(printer, e))
            maybe_name(printer, e, vector_type(e), text, true);
        return;
    }
    for (int i = 0; i < e->count; i++)
        name_native_parts(printer, e->args[i], seen);
}

static void begin_lane_loop(Printer *printer, Expr *const *parts, int part_count, Expr *count) {
    const char *limit = scalar_text_of(printer, count);
    // A GPU keeps an array in registers only if its loop is sure to be unrolled.
    if (printer->dialect->unrolls_lanes && !is_constant(count))
        print_line(printer, "for (int lane = 0; lane < LANES; lane++) if (lane < %s) {", limit);
    else
        print_line(printer, "for (%s lane = 0; lane < %s; lane++) {", index_type(printer, count),
                   limit);
    printer->indent++;
    printer->lane_loop = NEW(Names);
    for (int i = 0; i < part_count; i++)
        count_uses(printer, parts[i], printer->lane_loop, printer->lane_loop);
}

static void end_lane_loop(Printer *printer) {
    printer->lane_loop = NULL;
    printer->indent--;
    print_line(printer, "}");
}

static const char *lane_by_lane_text(Printer *printer, Expr *e) {
    name_native_parts(printer, e, &(Table){0});
    Expr *lane = find_lane(printer, e);
    Expr *count = lane                    ? lane_count(lane)
                  : printer->active_lanes ? printer->active_lanes
                                          : integer(printer->dialect->lanes);
    const char *array = declare_name(printer, NEW(char), "lanes");
    print_line(printer, "ALIGNED %s %s[LANES] = {0};", is_float(e->type) ? "float" : "int32_t",
               array);
    begin_lane_loop(printer, &e, 1, count);
    print_line(printer, "%s[lane] = %s;", array, scalar_argument(printer, e));
    end_lane_loop(printer);
    return format(e->type == TYPE_BOOL  ? "(-v_load_int32_private(%s))"
                  : is_integer(e->type) ? "v_load_int32_private(%s)"
                                        : "v_load_private(%s)",
                  array);
}

const char *vector_text_of(Printer *printer, Expr *e) {
    if (!is_vector(e))
        return format(e->type == TYPE_BOOL  ? "v_first(%s ? LANES : 0)"
                      : is_integer(e->type) ? "v_int_splat(%s)"
                      : e->flags & IS_HALF  ? "v_half_splat(%s)"
                                            : "v_splat(%s)",
                      e->type == TYPE_BOOL ? scalar_text_of(printer, e)
                                           : scalar_argument(printer, e));
    const char *name =
        e->op == OP_VARIABLE ? table_get(&printer->variables, e) : name_of(printer, e);
    if (name)
        return name;
    return maybe_name(
        printer, e, vector_type(e),
        is_native(printer, e) ? native_text(printer, e) : lane_by_lane_text(printer, e), false);
}

static bool has_same_lanes(const Expr *a, const Expr *b) {
    return is_float32(a) ? is_float32(b) : fits_int32(a->type) && fits_int32(b->type);
}

void print_vector_store(Printer *printer, Expr *target, Expr *value) {
    Ramp ramp = ramp_of(printer, target->args[0]);
    Expr *guard = load_guard(target);
    printer->active_lanes = lane_count(find_lane(printer, target));
    if (!is_native_store(printer, target) ||
        (target->type == TYPE_BOOL && is_vector(value) && !is_native(printer, value))) {
        name_native_parts(printer, value, &(Table){0});
        begin_lane_loop(printer, (Expr *[]){target->args[0], guard, value}, 3,
                        printer->active_lanes);
        print_scalar_store(printer, target, value);
        end_lane_loop(printer);
        return;
    }
    // The store itself narrows.
    if (value->op == OP_CAST && target->type != TYPE_F32 && is_native(printer, value) &&
        !name_of(printer, value) && has_same_lanes(value, value->args[0]))
        value = value->args[0];
    const char *text = argument(printer, value);
    const char *address = address_text(printer, target, ramp.start);
    const char *call =
        is_value(ramp.count, printer->dialect->lanes)
            ? format("v_store%s(%s, %s);", access_suffix(printer, target, ramp), address, text)
            : format("v_store_first%s(%s, %s, %s);", element_suffix(target), address, text,
                     scalar_argument(printer, ramp.count));
    if (!is_true(guard))
        print_line(printer, "if (%s)", scalar_argument(printer, guard));
    print_line(printer, "%s%s", is_true(guard) ? "" : "    ", call);
}
