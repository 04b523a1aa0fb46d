#include "compiler/pipeline.h"

#include "compiler/passes/passes.h"
#include "compiler/passes/tuning.h"
#include "compiler/support/terminal.h"
#include "targets/bundle/freestanding.h"

#include <stdio.h>

const char *const stage_names[] = {"import", "fold", "fuse",  "scales", "algorithms", "layout",
                                   "pack",   "tile", "merge", "memory", "tuning",     NULL};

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
    if (!compilation->options->dumped_stage)
        show_progress("compiling: past the stage '%s'", stage);
    if (!compilation->options->skips_validation)
        verify_graph(compilation->graph);
}

static double promised_accuracy(const Graph *graph, const CompileOptions *options) {
    if (options->weight_type == WEIGHT_INT8)
        return 2e-2;
    double tolerance =
        options->weight_type == WEIGHT_FP16 || options->halves_activations ? 5e-3 : 2e-4;
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes) {
        if (!is_compute(node))
            continue;
        Type type = node->value->type;
        if (is_integer(type) && type_bits(type) <= 8 &&
            (parts_of(node->value, OP_RINT).count || parts_of(node->value, OP_ROUND_WITHIN).count))
            return 2e-2;
        tolerance = is_narrow(type) ? 5e-3 : tolerance;
    }
    return tolerance;
}

static void optimize(Compilation *compilation, const Machine *machine) {
    const CompileOptions *options = compilation->options;
    bool optimizes = !options->is_unoptimized;
    Graph *graph = compilation->graph;

    lengthen_signals(graph);
    // --weight-type leaves quantised weights alone, so with it even -O0 has to find them.
    bool finds_codes = optimizes || options->weight_type;
    if (finds_codes)
        inline_views(graph);
    if (machine->is_device)
        split_large_weights(graph);
    if (finds_codes)
        keep_narrow_operands(graph, machine);
    fold_constants(graph);
    finish_stage(compilation, "fold");
    if (optimizes) {
        recompute_masks(graph);
        expose_caches(graph);
        fuse(graph);
        order_nodes(graph->body);
        gather_attention(graph);
    }
    finish_stage(compilation, "fuse");
    // Weights are rounded as the model has them, so that -O0 gives the same ones.
    if (options->weight_type || options->halves_activations)
        compress_weights(graph, options->weight_type ? options->weight_type : WEIGHT_FP16);
    if (optimizes) {
        fold_scales(graph);
        fold_requantization(graph);
    }
    finish_stage(compilation, "scales");
    if (optimizes && !options->avoids_winograd && !machine->saves_memory)
        choose_algorithms(graph, machine);
    finish_stage(compilation, "algorithms");
    if (options->halves_activations)
        halve_activations(graph);
    choose_layouts(graph);
    stage_reductions(graph);
    if (optimizes)
        spread_small_operands(graph);
    lay_out_caches(graph);
    finish_stage(compilation, "layout");
    pack_weights(graph, machine);
}

// Each machine tiles a graph of its own. The last is the one for which the weights were packed.
static Executable *lower(Compilation *compilation, Graph *shared, const Target *target,
                         Weights *weights, const char *prefix) {
    const Machine *machine = target->machine;
    Graph *graph = compilation->graph = target->alternative ? copy_graph(shared) : shared;
    (machine->group_size ? stage_operands : pack_data)(graph);
    finish_stage(compilation, "pack");
    bool groups = !compilation->options->is_unoptimized;
    tile_kernels(graph,
                 groups && machine->saves_memory ? thriftiest_variant(graph, machine) : machine,
                 groups);
    finish_stage(compilation, "tile");

    Executable *executable = NEW(Executable);
    *executable =
        (Executable){.graph = graph, .target = target, .weights = weights, .prefix = prefix};
    add_kernels(executable);
    if (dumps(compilation, "merge"))
        fputs(print_kernels(executable), stdout);
    executable->memory = plan_memory(graph, machine->is_device);
    if (dumps(compilation, "memory"))
        fputs(as_terminal_text(dump_memory(executable->memory)), stdout);
    add_driver(executable);
    if (target->alternative)
        executable->alternative = lower(compilation, shared, target->alternative, weights,
                                        format("%s_", target->alternative->machine->name));
    return executable;
}

Graph *import_with_state(Model *model, const CompileOptions *options) {
    model->assumed_opset = options->assumed_opset;
    model->fed_inputs = options->fed_inputs;
    model->has_kv_cache = options->pairs_caches;
    model->keeps_state = options->pairs_caches || options->state_pairs.count;
    Graph *graph = import_model(model, options->bounds);
    keep_state(graph, options->state_pairs, options->pairs_caches);
    prune(graph);
    return graph;
}

static void run_pipeline(void *context) {
    Compilation *compilation = context;
    const CompileOptions *options = compilation->options;
    const Target *target = options->targets_opencl ? opencl_target(!options->is_unoptimized)
                           : options->is_freestanding
                               ? freestanding_target(options->isa, !options->is_unoptimized)
                               : cpu_target(options->isa, !options->is_unoptimized);

    use_tuning(options->is_unoptimized ? NULL : options->tuning);
    Graph *graph = compilation->graph = import_with_state(compilation->model, options);
    finish_stage(compilation, "import");
    if (target->is_freestanding)
        expect_bounded_dims(graph);
    compilation->result.model = compilation->model;
    compilation->result.node_count = (int)compilation->model->proto->graph->n_node;
    compilation->result.tolerance = promised_accuracy(graph, options);
    optimize(compilation, (target->alternative ? target->alternative : target)->machine);
    const Executable *executable = lower(compilation, graph, target, NEW(Weights), "");
    if (dumps(compilation, "tuning"))
        fputs(dump_decisions(), stdout);
    report_unused_choices();
    compilation->result.bundle = make_bundle(executable, options->name, options->weights);
    if (!options->skips_validation)
        validate_bundle(compilation->result.bundle);
}

Compiled compile(Model *model, const CompileOptions *options) {
    Compilation compilation = {.options = options, .model = model};
    with_context(model->path, run_pipeline, &compilation);
    clear_progress();
    return compilation.result;
}

Compiled compile_model(Model *model, const CompileOptions *options) {
    Compilation compilation = {.options = options, .model = model};
    run_pipeline(&compilation);
    return compilation.result;
}

const char *default_name(const char *model_path, const CompileOptions *options) {
    const char *name = as_identifier(path_stem(model_path));
    return is_system_prefix(name, options->targets_opencl) ? format("%s_model", name) : name;
}
