#include "compiler/split/steps.h"

#include "compiler/ir/build.h"

// Each part gets an optimiser for its own parameters.
static void drop_optimizer(Graph *graph) {
    Nodes kept = {0};
    FOR_EACH (node, graph->body->nodes)
        if (node->kind != NODE_IF || runs_in_action(graph, node, ACTION_BACKWARD) ||
            runs_in_action(graph, node, ACTION_EVALUATE))
            PUSH(kept, node);
    graph->body->nodes = kept;
}

static Graph *outline(const Graph *graph) {
    Graph *whole = NEW(Graph);
    *whole = *graph;
    *cursor() = (Cursor){0};
    whole->body = enter_region();
    FOR_EACH (node, graph->body->nodes)
        if (node->kind == NODE_CHECK && !(node->check.condition->flags & HAS_SYMBOL))
            PUSH(whole->body->nodes, node);
    append_node(NODE_CALL)->call = (CallNode){"run_parts", NO_PEER};
    if (whole->training) // the parts hold them
        whole->training->initial_values = literal(TYPE_F32, DIMS(integer(0)), NEW(float));
    return whole;
}

Split *split_graph(Graph *graph, const SplitOptions *options, const Machine *machine) {
    Split *split = NEW(Split);
    *split =
        (Split){.uses_processes = options->uses_processes, .micro_batch = options->micro_batch};
    if (graph->training)
        drop_optimizer(graph);
    if (options->micro_batch)
        plan_micro_batches(split, graph);
    Units *units = find_units(graph);
    // A first part that also ends the model would wait for each micro-batch to come back. And if
    // the last part has another target, the user has chosen that for the last layers.
    if (!options->micro_batch &&
        options->parts.at[0].targets_opencl == LAST(options->parts).targets_opencl)
        join_tied_head(units, options->parts.count);
    const int *part_of_unit = choose_cuts(split, units, options, machine);
    const Demand *demand = find_demand(units, part_of_unit, split->parts.count);
    for (int part = 0; part < split->parts.count; part++)
        extract_part(split, demand, part);
    split->whole = outline(graph);
    return split;
}
