// Fusion through scratch. A run of nodes whose results only feed one another becomes one kernel:
// each task computes just what its block of the last node needs, and it all stays in cache. That
// is what makes Softmax, LayerNorm, attention and inverted residuals single kernels, however they
// were exported. Dynamic programming finds the cheapest way to cut a region into such runs.
#include "compiler/passes/gpu.h"
#include "compiler/passes/memory.h"
#include "compiler/passes/passes.h"

#include <math.h>

typedef struct {
    const Graph *graph;
    const Machine *machine;
    bool may_group;
    Table users;
} Grouper;

// The cheapest way to run the nodes up to one, with that one last in a kernel of `count` stages.
typedef struct {
    double cycles;
    int count;
    Blocking blocking;
} Cut;

// Scratch is planned when a context is created, so its size cannot depend on data.
static bool can_live_in_scratch(const Grouper *grouper, const Tensor *tensor) {
    return tensor->storage == STORAGE_WORKSPACE && !tensor->whole &&
           !(tensor_bytes(tensor)->flags & HAS_SYMBOL) &&
           largest_bytes(grouper->graph, tensor_bytes(tensor));
}

static double memory_penalty(const Tensor *tensor, const Machine *machine) {
    if (machine->memory_price == 0 || tensor->storage != STORAGE_WORKSPACE)
        return 0;
    double bytes = (double)typical_value(tensor_bytes(tensor));
    return machine->memory_price * bytes * bytes;
}

static Cut best_cut(const Grouper *grouper, Nodes nodes, Stage **stages, const Cut *cuts,
                    int last) {
    // Memory that grows with the square of a sequence is worse than any loss of time.
    double penalty = holds_token_pairs(result_of(nodes.at[last])) ? 1e12 : 0;
    penalty += memory_penalty(result_of(nodes.at[last]), grouper->machine);
    Cut best = {INFINITY, 1};
    Table users_inside = {0};
    for (int count = 1; count <= MIN(last + 1, grouper->may_group ? MOST_STAGES : 1); count++) {
        int first = last + 1 - count;
        if (!stages[first])
            break;
        const Tensor *result = result_of(nodes.at[first]);
        if (count > 1 &&
            (!can_live_in_scratch(grouper, result) ||
             table_count(&users_inside, result) != table_count(&grouper->users, result)))
            break;
        Tensors operands = node_operands(nodes.at[first]);
        FOR_EACH (operand, operands)
            table_increment(&users_inside, operand);
        Blocking blocking = grouper->machine->is_gpu
                                ? gpu_blocking(nodes.at + first, stages + first, count)
                                : best_blocking(stages + first, count, grouper->machine);
        double cycles = penalty + blocking.cycles + (first ? cuts[first - 1].cycles : 0);
        if (cycles < best.cycles)
            best = (Cut){cycles, count, blocking};
    }
    return best;
}

static void form_kernel(Node **nodes, Stage **stages, Cut cut, const Machine *machine) {
    Node *root = nodes[cut.count - 1];
    if (!machine->is_gpu)
        cut.blocking = tuned_blocking(stages, cut.count, machine);
    apply_blocking(stages, cut.count, cut.blocking.block);
    if (machine->is_gpu && cut.count > 1)
        share_work_group(nodes, cut.count, machine);
    Node earlier = {0}; // stands for the stages so far
    for (int i = 0; i < cut.count - 1; i++) {
        result_of(nodes[i])->storage = STORAGE_SCRATCH;
        PUSH(root->stages, nodes[i]);
        Node stage = *nodes[i];
        absorb_origins(&stage, &earlier);
        earlier = stage;
    }
    absorb_origins(root, &earlier);
    root->block = result_of(root)->shape;
    for (int axis = 0; axis < root->block.rank; axis++)
        if (root->tile->spans[axis].step)
            root->block.at[axis] = integer(root->tile->spans[axis].size);
}

static double group_region(const Grouper *grouper, Region *region) {
    double cycles = 0;
    Nodes nodes = region->nodes;
    Stage **stages = NEW_ARRAY(Stage *, nodes.count);
    Cut *cuts = NEW_ARRAY(Cut, nodes.count);
    FOR_EACH (node, nodes) {
        for (int i = 0; i < 2; i++)
            if (node->regions[i])
                cycles += group_region(grouper, node->regions[i]);
        cuts[node_index].count = 1;
        if (!is_compute(node) || !is_kernel(node))
            continue;
        if (grouper->machine->group_size)
            node->tile = gpu_tile(node, grouper->machine);
        else if (!node->tile)
            node->tile = plain_tile(node, grouper->machine);
        stages[node_index] = describe_stage(node);
        cuts[node_index] = best_cut(grouper, nodes, stages, cuts, node_index);
    }
    Nodes reversed = {0};
    for (int last = nodes.count - 1; last >= 0; last -= cuts[last].count) {
        int first = last + 1 - cuts[last].count;
        if (stages[last])
            form_kernel(nodes.at + first, stages + first, cuts[last], grouper->machine);
        cycles += cuts[last].blocking.cycles;
        PUSH(reversed, nodes.at[last]);
    }
    region->nodes = (Nodes){0};
    while (reversed.count)
        PUSH(region->nodes, reversed.at[--reversed.count]);
    return cycles;
}

double tile_kernels(Graph *graph, const Machine *machine, bool may_group) {
    return group_region(&(Grouper){graph, machine, may_group, count_users(graph->body)},
                        graph->body);
}
