#include "pipeline.h"

#include "passes/passes.h"

#include <stdio.h>

const char *const stage_names[] = {"import", "fold", "fuse",  "scales", "algorithms", "layout",
                                   "pack",   "tile", "merge", "memory", NULL};

typedef struct {
    const CompileOptions *options;
    Model *model;
    Graph *graph;
    Compiled result;
} Compilation;

static bool dumps(const Compilation *compilation, const char *stage) {
    return compilation->options->dumped_stage &&
           same_text(compilation->options->dumped_stage, stage);
}

static void finish_stage(const Compilation *compilation, const char *stage) {
    if (dumps(compilation, stage))
        fputs(dump_graph(compilation->graph), stdout);
    if (!compilation->options->skips_validation)
        verify_graph(compilation->graph);
}

static double promised_accuracy(const Graph *graph) {
    double tolerance = 2e-4;
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes) {
        if (!is_compute(node))
            continue;
        Type type = node->value->type;
        if (is_integer(type) && type_bits(type) <= 8 && parts_of(node->value, OP_RINT).count)
            return 2e-2;
        tolerance = is_narrow(type) ? 5e-3 : tolerance;
    }
    return tolerance;
}

static void optimize(Compilation *compilation, const Machine *machine) {
    const CompileOptions *options = compilation->options;
    bool optimizes = !options->is_unoptimized;
    Graph *graph = compilation->graph;

    if (optimizes)
        inline_views(graph);
    fold_constants(graph);
    finish_stage(compilation, "fold");
    if (optimizes)
        fuse(graph);
    finish_stage(compilation, "fuse");
    if (optimizes)
        fold_scales(graph);
    finish_stage(compilation, "scales");
    if (optimizes && !options->avoids_winograd)
        choose_algorithms(graph, machine);
    finish_stage(compilation, "algorithms");
    choose_layouts(graph);
    finish_stage(compilation, "layout");
    pack_operands(graph, machine);
    finish_stage(compilation, "pack");
    tile_kernels(graph, machine, optimizes);
    finish_stage(compilation, "tile");
}

static void run_pipeline(void *context) {
    Compilation *compilation = context;
    const CompileOptions *options = compilation->options;
    const Target *target = options->targets_opencl
                               ? opencl_target(!options->is_unoptimized)
                               : cpu_target(options->isa, !options->is_unoptimized);

    Graph *graph = compilation->graph = import_model(compilation->model, options->bounds);
    prune(graph);
    finish_stage(compilation, "import");
    compilation->result.tolerance = promised_accuracy(graph);
    optimize(compilation, target->machine);

    Executable *executable = NEW(Executable);
    *executable = (Executable){.graph = graph, .target = target};
    add_kernels(executable);
    if (dumps(compilation, "merge"))
        fputs(print_kernels(executable), stdout);
    executable->memory = plan_memory(graph, target->machine->is_device);
    if (dumps(compilation, "memory"))
        fputs(as_terminal_text(dump_memory(executable->memory)), stdout);
    add_driver(executable);

    compilation->result.bundle = make_bundle(executable, options->name, options->weights);
    if (!options->skips_validation)
        validate_bundle(compilation->result.bundle);
}

Compiled compile(const char *model_path, const CompileOptions *options) {
    Compilation compilation = {.options = options, .model = read_model(model_path)};
    compilation.result.node_count = (int)compilation.model->proto->graph->n_node;
    with_context(model_path, run_pipeline, &compilation);
    return compilation.result;
}
