// What the targets share. Every argument of a launch, address or scalar, is an int64.
#include "targets/target.h"

const Machine *scalar_machine(const Machine *machine) {
    Machine *scalar = NEW(Machine);
    *scalar = *machine;
    scalar->lanes = 1;
    scalar->registers = 2;
    scalar->splits_rows = scalar->has_saturating_dots = scalar->dots_bfloat16 = false;
    scalar->has_one_integer_multiplier = false;
    scalar->dot_group = scalar->panel_width = scalar->group_size = 0;
    return scalar;
}

Expr *as_argument(Expr *scalar) {
    if (is_float(scalar->type))
        scalar = bitcast(scalar->type == TYPE_F64 ? TYPE_I64 : TYPE_I32, scalar);
    return cast(TYPE_I64, scalar);
}

void print_scalar_parameter(Printer *printer, Expr *scalar, const char *text) {
    Type type = scalar->type;
    Expr *value = verbatim(TYPE_I64, text);
    value = is_float(type) ? bitcast(type, cast(type == TYPE_F64 ? TYPE_I64 : TYPE_I32, value))
                           : cast(type, value);
    const char *hint = is_variable(scalar, VARIABLE_INPUT_DIM) ? "dim"
                       : scalar->op == OP_INTRINSIC            ? "divider"
                                                               : "scalar";
    print_line(printer, "const %s %s = %s;", index_type(printer, scalar),
               declare_name(printer, scalar, hint), scalar_text_of(printer, value));
}
