// Branches and loops.
#include "ops/tensors.h"

static const Onnx__GraphProto *body_attribute(const Call *call, const char *name) {
    const Onnx__GraphProto *graph = graph_attribute(call, name);
    if (!graph)
        fail("the graph '%s' is missing", name);
    return graph;
}

static Region *lower_branch(const Call *call, const char *name) {
    Region *region = enter_region();
    Values results = lower_subgraph(call, body_attribute(call, name), (Values){0});
    FOR_EACH (result, results)
        PUSH(region->yields, result->tensor);
    leave_region();
    return region;
}

static Tensor *build_branch(Call *call) {
    Expr *condition = on_host(scalar_input(call, 0, NULL));
    if (is_constant(condition)) {
        const char *taken = is_true(condition) ? "then_branch" : "else_branch";
        Values results = lower_subgraph(call, body_attribute(call, taken), (Values){0});
        FOR_EACH (result, results)
            set_output_value(call, result_index, result);
        return NULL;
    }
    Region *then = lower_branch(call, "then_branch");
    Tensors results = build_if(condition, then, lower_branch(call, "else_branch"));
    FOR_EACH (result, results)
        set_output(call, result_index, result);
    return NULL;
}

static Trip lower_trip(void *context, Expr *iteration, Tensors carried) {
    const Call *call = context;
    Values arguments = {0};
    PUSH(arguments, tensor_value(scalar_tensor(iteration)));
    PUSH(arguments, tensor_value(scalar_tensor(boolean(true))));
    FOR_EACH (value, carried)
        PUSH(arguments, tensor_value(value));
    Values results = lower_subgraph(call, body_attribute(call, "body"), arguments);
    if (results.count <= carried.count)
        fail("the body has too few outputs");
    Trip trip = {0};
    if (optional_input(call, 1))
        trip.again = element_at(reshape(results.at[0]->tensor, NO_DIMS), NO_DIMS);
    for (int i = 1; i < results.count; i++) {
        Tensors *kind = i <= carried.count ? &trip.next : &trip.stacked;
        PUSH(*kind, results.at[i]->tensor);
    }
    return trip;
}

static Tensor *build_counted_loop(Call *call) {
    Tensors initial = {0};
    for (int i = 2; i < call->inputs.count; i++)
        PUSH(initial, input(call, i));
    Expr *limit = scalar_input(call, 0, integer(INT64_MAX));
    Tensors results =
        build_loop(limit, scalar_input(call, 1, boolean(true)), initial, lower_trip, call);
    FOR_EACH (result, results)
        set_output(call, result_index, result);
    return NULL;
}

const Operator control_operators[] = {
    {"If", build_branch},
    {"Loop", build_counted_loop},
    {0},
};
