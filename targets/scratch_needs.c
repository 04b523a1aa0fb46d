// A device gives each work-group a slice of scratch, and a launch never needs more groups than it
// has tasks. So its runtime is told both figures for each launch, at the largest input sizes.
#include "targets/executable.h"

Stmts scratch_needs(const KernelSet *set) {
    const Graph *graph = set->plan->graph;
    Code code = {0};
    declare_dims(&code, graph, "largest");
    Tensor *bytes = new_tensor(TYPE_I64, DIMS(integer(set->launches.count)));
    Tensor *tasks = new_tensor(TYPE_I64, bytes->shape);
    bytes->name = "bytes";
    tasks->name = "tasks";
    FOR_EACH (launch, set->launches) {
        if (!has_scratch(launch->kernel))
            continue;
        Dims site = DIMS(integer(launch_index));
        Expr *most = largest_bytes(graph, launch->kernel->task_count);
        store(&code, bytes, site, largest_bytes(graph, launch->kernel->scratch_bytes));
        store(&code, tasks, site, most ? most : integer(MAX_EXTENT));
    }
    return without_unused_variables(code.top);
}
