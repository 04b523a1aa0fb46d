// Split-K across work-groups. A product or a reduction with few results leaves most of a GPU idle,
// however long its sums are. So one kernel reduces a few stretches of the longest axis side by
// side, and a second joins them in order and applies the epilogue.
#include "compiler/ir/build.h"
#include "compiler/plan/memory.h"
#include "compiler/plan/tuning.h"
#include "compiler/support/text.h"
#include "targets/gpu/gpu.h"

#include <math.h>

enum { MOST_SPLITS = 64, SHORTEST_STRETCH = 2, FEWEST_TERMS = 16 };

Node *node_for_parts(const Node *node, Dims shape, Type type, int parts) {
    Node *copy = NEW(Node);
    *copy = *node;
    copy->results = (Tensors){0};
    dims_push(&shape, integer(parts));
    Tensor *partial = add_result(copy, type, shape);
    partial->layout.order[0] = shape.rank - 1;
    for (int i = 1; i < shape.rank; i++)
        partial->layout.order[i] = result_of(node)->layout.order[i - 1];
    return copy;
}

void run_in_two_parts(KernelPlan *kernel, KernelPlan *first, KernelPlan *second) {
    describe_kernel_plan(first);
    second->label = format("%s_joined", first->label ? first->label : "copy");
    second->origins = first->origins;
    second->profile = first->profile;
    Variant variant = {boolean(true)};
    PUSH(variant.kernels, first);
    PUSH(variant.kernels, second);
    PUSH(kernel->variants, variant);
}

static int longest_axis(const Node *node) {
    int longest = 0;
    for (int axis = 1; axis < node->extents.rank; axis++)
        if (typical_value(node->extents.at[axis]) > typical_value(node->extents.at[longest]))
            longest = axis;
    return longest;
}

// Stretches are whole panels of a cache, or whole vectors, wherever they are long enough.
static const Node *partial_node(const Node *node, int splits) {
    int axis = longest_axis(node);
    Expr *length = node->extents.at[axis];
    bool is_even = is_value(modulo(length, integer(splits)), 0);
    Expr *stretch = is_even ? divide(length, integer(splits))
                            : times(ceil_divide(length, integer(4 * (int64_t)splits)), 4);
    Dims shape = result_of(node)->shape;
    Node *partial = node_for_parts(node, shape, node->term->type, splits);
    partial->extents.at[axis] = stretch;
    Expr *k = add(mul(axis_variable(shape.rank, integer(splits)), stretch),
                  axis_variable(MAX_RANK + axis, stretch));
    Expr *exists = is_even ? boolean(true) : less(k, length);
    Expr *nothing = identity_of(node->combine, node->term->type);
    partial->term =
        choose_guarded(exists, substitute_axis(node->term, MAX_RANK + axis, k), nothing);
    if (node->factor)
        partial->factor =
            choose_guarded(exists, substitute_axis(node->factor, MAX_RANK + axis, k), nothing);
    partial->value = accumulator(node->term->type);
    return partial;
}

static const Node *joining_node(const Node *node, Tensor *partial) {
    Dims extents = dims_from(partial->shape, partial->shape.rank - 1);
    Node *joining = NEW(Node);
    *joining = (Node){.kind = NODE_REDUCE, .region = node->region, .results = node->results};
    joining->combine = node->combine;
    joining->extents = extents;
    joining->term =
        load(partial, dims_join(index_over(result_of(node)->shape), reduction_over(extents)));
    joining->value = node->value;
    return joining;
}

static bool can_split(const Graph *graph, const Node *node) {
    if (!largest_bytes(graph, tensor_bytes(result_of(node))) || !node->term ||
        !node->extents.rank || result_of(node)->shape.rank == MAX_RANK)
        return false;
    int axis = MAX_RANK + longest_axis(node);
    return uses_axis(node->term, axis) && (!node->factor || uses_axis(node->factor, axis));
}

void split_reduction(KernelPlan *kernel, const Graph *graph, const Machine *machine) {
    const Stage *stage = kernel->stages.at;
    const Node *node = stage->node;
    if (!can_split(graph, node) || !leaves_device_idle(stage, machine) ||
        tuned_choice(node, machine, "team"))
        return;
    double unsplit = stage_cycles_on_gpu(stage, machine);
    double best = unsplit;
    int best_splits = 1;
    int64_t length = typical_value(node->extents.at[longest_axis(node)]);
    double most =
        fmin((double)length / SHORTEST_STRETCH, typical_count(node->extents) / FEWEST_TERMS);
    for (int splits = 2; splits <= fmin(most, MOST_SPLITS); splits *= 2) {
        const Node *partial = partial_node(node, splits);
        Stage first = {partial, estimated_tile(partial, machine)};
        const Node *joining = joining_node(node, result_of(partial));
        double cycles =
            stage_cycles_on_gpu(&first, machine) + machine->costs.groups.launch_cycles +
            stage_cycles_on_gpu(&(Stage){joining, estimated_tile(joining, machine)}, machine);
        // The estimates are rough, so of the splits that pay, one that fills the device wins.
        bool fills_device = !leaves_device_idle(&first, machine);
        best_splits = cycles < (fills_device ? unsplit : best) ? splits : best_splits;
        best = fmin(best, cycles);
        if (fills_device)
            break;
    }
    if (best_splits == 1)
        return;
    const Node *partial = partial_node(node, best_splits);
    run_in_two_parts(kernel, kernel_of_node(partial, graph, machine),
                     kernel_of_node(joining_node(node, result_of(partial)), graph, machine));
}
