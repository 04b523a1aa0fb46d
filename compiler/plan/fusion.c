// Fusion through scratch. A run of nodes whose results only feed one another becomes one kernel:
// each task computes just what its block of the last node needs, and it all stays in cache. That
// is what makes Softmax, LayerNorm, attention and inverted residuals single kernels, however they
// were exported. Dynamic programming finds the cheapest way to cut a region into such runs.
#include "compiler/passes/passes.h"
#include "compiler/plan/memory.h"
#include "compiler/plan/planner.h"

#include <math.h>

typedef struct {
    PlanRequest request;
    Plan *plan;
    Table users;
    bool makes_one_kernel;
} Fuser;

// The cheapest way to run the nodes up to one, with that one last in a kernel of `count` stages.
typedef struct {
    double cycles;
    int count;
    Blocking blocking;
} Cut;

// Scratch is planned when a context is created, so its size cannot depend on data.
static bool can_live_in_scratch(const Graph *graph, const Tensor *tensor) {
    return tensor->storage == STORAGE_WORKSPACE && !tensor->whole &&
           !(tensor_bytes(tensor)->flags & HAS_SYMBOL) &&
           largest_bytes(graph, tensor_bytes(tensor));
}

// Such as random numbers that a whole batch shares. Each task would draw them again.
static bool is_made_for_all_sizes(const Footprint *stage, const Footprint *root) {
    return !stage->operands.count && dims_are_static(stage->result.tensor->shape) &&
           !dims_are_static(root->result.tensor->shape);
}

// What it costs that a kernel's result takes memory of its own.
static double memory_penalty(const PlanRequest *request, const Tensor *result) {
    // Memory that grows with the square of a sequence is worse than any loss of time.
    double penalty = holds_token_pairs(request->graph, result) ? 1e12 : 0;
    double price = request->machine->costs.squared_byte_cycles;
    if (price == 0 || result->storage != STORAGE_WORKSPACE)
        return penalty;
    double bytes = (double)typical_value(tensor_bytes(result));
    return penalty + price * bytes * bytes;
}

static Cut best_cut(const Fuser *fuser, const Footprint **footprints, const Cut *cuts, int last) {
    const PlanRequest *request = &fuser->request;
    double penalty = memory_penalty(request, footprints[last]->result.tensor);
    Cut best = {INFINITY, 1};
    Table users_inside = {0};
    for (int count = 1; count <= MIN(last + 1, request->most_stages); count++) {
        int first = last + 1 - count;
        if (!footprints[first])
            break;
        const Tensor *result = footprints[first]->result.tensor;
        if (count > 1 && (!can_live_in_scratch(request->graph, result) ||
                          is_made_for_all_sizes(footprints[first], footprints[last]) ||
                          table_count(&users_inside, result) != table_count(&fuser->users, result)))
            break;
        FOR_EACH (operand, footprints[first]->operands)
            table_increment(&users_inside, operand.tensor);
        if (fuser->makes_one_kernel && first > 0)
            continue;
        Blocking blocking = request->planner->estimate(
            &(Run){request->graph, footprints + first, count}, request->machine);
        double cycles = penalty + blocking.cycles + (first ? cuts[first - 1].cycles : 0);
        if (cycles < best.cycles)
            best = (Cut){cycles, count, blocking};
    }
    return best;
}

static const Tile *tile_of(const PlanRequest *request, const Node *node) {
    const Tile *tile = table_get(request->tiles, node);
    return tile ? tile : request->planner->choose_tile(node, NULL, request->machine);
}

static void fuse_region(const Fuser *fuser, const Region *region) {
    const PlanRequest *request = &fuser->request;
    Nodes nodes = region->nodes;
    const Footprint **footprints = NEW_ARRAY(const Footprint *, nodes.count);
    Cut *cuts = NEW_ARRAY(Cut, nodes.count);
    FOR_EACH (node, nodes) {
        FOR_EACH (inner, regions_of(node))
            fuse_region(fuser, inner);
        cuts[node_index].count = 1;
        if (!is_compute(node) || !is_kernel(node))
            continue;
        footprints[node_index] = footprint_of(request->graph, node, tile_of(request, node));
        if (fuser->makes_one_kernel && node_index < nodes.count - 1)
            continue;
        cuts[node_index] = best_cut(fuser, footprints, cuts, node_index);
    }
    if (fuser->makes_one_kernel && isinf(cuts[nodes.count - 1].cycles))
        return;
    for (int last = nodes.count - 1; last >= 0; last -= cuts[last].count) {
        if (!is_kernel(nodes.at[last]))
            continue;
        Cut cut = cuts[last];
        KernelPlan *kernel = NEW(KernelPlan);
        Run run = {request->graph, footprints + last + 1 - cut.count, cut.count};
        if (footprints[last])
            request->planner->finish(kernel, &run, cut.blocking, request->machine);
        else
            PUSH(kernel->stages, (Stage){nodes.at[last]});
        add_kernel_plan(fuser->plan, kernel);
        fuser->plan->cycles += cut.blocking.cycles;
    }
}

const Plan *fuse_kernels(PlanRequest request) {
    Fuser fuser = {request, NEW(Plan), count_users(request.graph->body)};
    fuser.plan->graph = request.graph;
    fuse_region(&fuser, request.graph->body);
    if (request.planner->cycles && request.most_stages > 1)
        add_variants(fuser.plan, request);
    return fuser.plan;
}

KernelPlans plan_again(PlanRequest request, const KernelPlan *kernel, bool may_cut) {
    Region stages = {0};
    Table tiles = {0};
    FOR_EACH (stage, kernel->stages) {
        PUSH(stages.nodes, (Node *)stage.node);
        table_set(&tiles, stage.node, request.planner->choose_tile_again(&stage, request.machine));
    }
    request.tiles = &tiles;
    Fuser fuser = {request, NEW(Plan), count_users(&stages), !may_cut};
    fuse_region(&fuser, &stages);
    KernelPlans kernels = {0};
    for (int i = fuser.plan->kernels.count - 1; i >= 0; i--) {
        KernelPlans parts = variants_of(fuser.plan->kernels.at[i]).at[0].kernels;
        FOR_EACH (part, parts)
            PUSH(kernels, part);
    }
    return kernels;
}
