// What the targets share. Every argument of a launch, address or scalar, is an int64.
#include "targets/target.h"

#include <string.h>

const Machine *scalar_machine(const Machine *machine) {
    Machine *scalar = NEW(Machine);
    *scalar = *machine;
    scalar->lanes = 1;
    scalar->registers = 2;
    scalar->splits_rows = scalar->has_saturating_dots = scalar->dots_bfloat16 = false;
    scalar->has_one_integer_multiplier = scalar->is_single_issue = false;
    scalar->dot_group = scalar->panel_width = scalar->common_panel_width = scalar->group_size = 0;
    return scalar;
}

const Machine *machine_for_passes(const Target *target) {
    return target->common_machine ? target->common_machine : LAST(target->backends).machine;
}

// Every core pays for a launch, and for each wait.
static const Machine *with_cores(const Machine *machine, int cores) {
    Machine *sized = NEW(Machine);
    *sized = *machine;
    CostModel *costs = &sized->costs;
    memset(costs->thread_mix, 0, sizeof costs->thread_mix);
    costs->thread_mix[0].threads = cores;
    costs->thread_mix[0].weight = 1;
    costs->launch_cycles *= cores;
    costs->rendezvous_cycles *= cores;
    sized->most_program_tasks = MAX(sized->most_program_tasks, cores);
    return sized;
}

const Target *sized_for_cores(const Target *target, int cores) {
    Target *sized = NEW(Target);
    *sized = *target;
    memset(&sized->backends, 0, sizeof sized->backends);
    FOR_EACH (backend, target->backends) {
        if (backend.machine->most_program_tasks && !target->is_freestanding)
            backend.machine = with_cores(backend.machine, cores);
        PUSH(sized->backends, backend);
    }
    if (target->common_machine)
        sized->common_machine = with_cores(target->common_machine, cores);
    return sized;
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
