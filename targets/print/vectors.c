// Vector expressions: float32 values and masks. Whatever the runtime's vector header cannot do is
// done one lane at a time, so a schedule may vectorise any formula.
#include "ir/polynomial.h"
#include "print/printer.h"

#include <string.h>

static Expr *lane_count(const Expr *lane) {
    return plus(lane->variable->most, 1);
}

// The lane variable of `e`; a partial one if there are two. NULL if there is none.
static Expr *find_lane(const Printer *printer, Expr *e) {
    Exprs variables = parts_of(e, OP_VARIABLE);
    Expr *found = NULL;
    FOR_EACH (variable, variables)
        if (is_variable(variable, VARIABLE_LANE) &&
            (!found || is_value(lane_count(found), printer->dialect->lanes)))
            found = variable;
    return found;
}

static bool is_vector(const Expr *e) {
    return e->flags & IS_VECTOR;
}

static bool is_float32(const Expr *e) {
    return type_carrier(e->type) == TYPE_F32;
}

// An index as start + stride * lane. `stride` is NULL if it is not of that form.
typedef struct {
    Expr *start, *stride, *count;
} Ramp;

static Ramp ramp_of(const Printer *printer, Expr *index) {
    Expr *lane = find_lane(printer, index);
    Expr *stride = lane ? stride_of(index, lane) : NULL;
    Expr *start = stride ? sub(index, mul(stride, lane)) : index;
    return is_vector(start) || !stride || is_vector(stride)
               ? (Ramp){0}
               : (Ramp){start, stride, lane_count(lane)};
}

// A comparison of indices holds in the first few lanes, or in all but those.
static Ramp threshold_of(const Printer *printer, const Expr *e) {
    if (e->args[0]->type != TYPE_I64 || e->op == OP_EQUAL || e->flags & HAS_DATA)
        return (Ramp){0};
    Ramp ramp = ramp_of(printer, plus(sub(e->args[1], e->args[0]), e->op == OP_AT_MOST));
    return ramp.stride && (is_value(ramp.stride, 1) || is_value(ramp.stride, -1)) ? ramp
                                                                                  : (Ramp){0};
}

static bool is_native(const Printer *printer, Expr *e) {
    switch (e->op) {
    case OP_VARIABLE: return !is_variable(e, VARIABLE_LANE);
    case OP_LOAD: {
        Ramp ramp = e->type == TYPE_F32 ? ramp_of(printer, e->args[0]) : (Ramp){0};
        return ramp.stride && (!is_vector(load_guard(e)) || is_value(ramp.stride, 1));
    }
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
    case OP_MIN:
    case OP_MAX:
    case OP_NEGATE:
    case OP_FMA:
    case OP_ABS:
    case OP_SQRT:
    case OP_EXP:
    case OP_TANH:
    case OP_ERF:
    case OP_SELECT: return is_float32(e);
    case OP_CAST:
        return e->type == TYPE_F32 && (is_float32(e->args[0]) || e->args[0]->type == TYPE_BOOL);
    case OP_LESS:
    case OP_AT_MOST:
    case OP_EQUAL: return is_float32(e->args[0]) || threshold_of(printer, e).stride;
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT: return e->type == TYPE_BOOL;
    default: return false;
    }
}

static const char *vector_type(const Expr *e) {
    return e->type == TYPE_BOOL ? "vmask" : "vfloat";
}

static const char *argument(Printer *printer, Expr *e) {
    return unparenthesized(vector_text_of(printer, e));
}

static const char *scalar_argument(Printer *printer, Expr *e) {
    return unparenthesized(scalar_text_of(printer, e));
}

static const char *address_text(Printer *printer, const Expr *access, Expr *start) {
    const char *name = table_get(&printer->variables, access->tensor);
    name = name ? name : access->tensor->name;
    return is_value(start, 0) ? name : format("%s + %s", name, scalar_text_of(printer, start));
}

// OpenCL C 1.2 has no pointers that can point to either kind of memory.
static const char *address_space(const Printer *printer, const Expr *access) {
    return table_get(&printer->variables, access->tensor) ? "_private" : "";
}

static const char *load_text(Printer *printer, const Expr *e) {
    Ramp ramp = ramp_of(printer, e->args[0]);
    Expr *guard = load_guard(e);
    bool is_partial = !is_value(ramp.count, printer->dialect->lanes);
    const char *address = address_text(printer, e, ramp.start);
    const char *count = scalar_argument(printer, ramp.count);
    if (is_vector(guard))
        return format("v_load_where(%s, %s%s)", address, vector_text_of(printer, guard),
                      is_partial ? format(" & v_first(%s)", count) : "");
    const char *text = format("v_load%s(%s)", address_space(printer, e), address);
    if (!is_value(ramp.stride, 1))
        text = format("v_load_strided(%s, %s, %s)", address, scalar_argument(printer, ramp.stride),
                      count);
    else if (is_partial)
        text = format("v_load_first(%s, %s)", address, count);
    return is_true(guard)
               ? text
               : format("(%s ? %s : v_splat(0.0f))", scalar_text_of(printer, guard), text);
}

static const char *comparison_text(Printer *printer, const Expr *e) {
    if (is_float32(e->args[0])) {
        const char *a = vector_text_of(printer, e->args[0]);
        return format("(vmask)(%s %s %s)", a, op_name(e->op), vector_text_of(printer, e->args[1]));
    }
    Ramp ramp = threshold_of(printer, e); // the comparison is 0 < start + stride * lane
    if (ramp.stride->lo < 0)
        return format("v_first(%s)", scalar_argument(printer, ramp.start));
    return format("(~v_first(%s))", scalar_argument(printer, plus(negate(ramp.start), 1)));
}

static const char *native_text(Printer *printer, Expr *e) {
    if (e->op == OP_LOAD)
        return load_text(printer, e);
    if (e->op >= OP_LESS && e->op <= OP_EQUAL)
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
    if (e->op == OP_NEGATE || e->op == OP_NOT)
        return format("(%c%s)", e->op == OP_NOT ? '~' : '-', args[0]);
    if (e->op == OP_CAST)
        return e->args[0]->type == TYPE_BOOL
                   ? format("v_select(%s, v_splat(1.0f), v_splat(0.0f))", plain.at[0])
                   : args[0];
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
    if (is_float32(e) && e->op != OP_LOAD && is_native(printer, e)) {
        const char *text = vector_text_of(printer, e);
        if (!name_of(printer, e))
            maybe_name(printer, e, vector_type(e), text, true);
        return;
    }
    for (int i = 0; i < e->count; i++)
        name_native_parts(printer, e->args[i], seen);
}

static void begin_lane_loop(Printer *printer, Expr *const *parts, int part_count, Expr *count) {
    print_line(printer, "for (int64_t lane = 0; lane < %s; lane++) {",
               scalar_text_of(printer, count));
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
    print_line(printer, "ALIGNED float %s[LANES] = {0};", array);
    begin_lane_loop(printer, &e, 1, count);
    print_line(printer, "%s[lane] = %s;", array, scalar_argument(printer, e));
    end_lane_loop(printer);
    return format(e->type == TYPE_BOOL ? "(vmask)(v_load_private(%s) > v_splat(0.0f))"
                                       : "v_load_private(%s)",
                  array);
}

const char *vector_text_of(Printer *printer, Expr *e) {
    if (!is_vector(e))
        return format(e->type == TYPE_BOOL ? "v_first(%s ? LANES : 0)" : "v_splat(%s)",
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

void print_vector_store(Printer *printer, Expr *target, Expr *value) {
    Ramp ramp = ramp_of(printer, target->args[0]);
    Expr *guard = load_guard(target);
    printer->active_lanes = lane_count(find_lane(printer, target));
    if (target->type != TYPE_F32 || !ramp.stride || !is_value(ramp.stride, 1) || is_vector(guard)) {
        name_native_parts(printer, value, &(Table){0});
        begin_lane_loop(printer, (Expr *[]){target->args[0], guard, value}, 3,
                        printer->active_lanes);
        print_scalar_store(printer, target, value);
        end_lane_loop(printer);
        return;
    }
    const char *text = argument(printer, value);
    const char *address = address_text(printer, target, ramp.start);
    const char *call =
        is_value(ramp.count, printer->dialect->lanes)
            ? format("v_store%s(%s, %s);", address_space(printer, target), address, text)
            : format("v_store_first(%s, %s, %s);", address, text,
                     scalar_argument(printer, ramp.count));
    if (!is_true(guard))
        print_line(printer, "if (%s)", scalar_argument(printer, guard));
    print_line(printer, "%s%s", is_true(guard) ? "" : "    ", call);
}
