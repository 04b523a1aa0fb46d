#include "compiler/pipeline.h"

#include "compiler/onnx/read/input_shapes.h"
#include "compiler/onnx/read/metadata.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/tuning.h"
#include "compiler/support/terminal.h"
#include "targets/bundle/freestanding.h"
#include "targets/bundle/split.h"

#include <stdio.h>

static bool optimizes(const CompileOptions *options) {
    return !options->is_unoptimized;
}

// --weight-type leaves quantised weights alone, so with it even -O0 has to find them.
static bool finds_narrow_operands(const CompileOptions *options) {
    return optimizes(options) || options->weight_type;
}

static bool rounds_weights(const CompileOptions *options) {
    return options->weight_type || options->halves_activations;
}

static bool allows_algorithms(const CompileOptions *options) {
    return optimizes(options) && (!options->avoids_winograd || options->allows_bfloat16);
}

// Weights that are to be rounded must be the same as with -O0.
static bool may_merge_weights(const CompileOptions *options) {
    return optimizes(options) && !rounds_weights(options);
}

static bool stores_fp16(const CompileOptions *options) {
    return options->halves_activations;
}

static bool trains(const CompileOptions *options) {
    return options->training.loss;
}

typedef struct {
    const char *name; // for --dump. It prints the graph even if the pass was not wanted
    // One of these two.
    void (*run)(Graph *graph);
    void (*run_with_settings)(Graph *graph, const PassSettings *settings);
    bool (*is_wanted)(const CompileOptions *options); // NULL for always
} Pass;

// The passes from the imported graph to the one whose weights are packed, in order.
static const Pass passes[] = {
    {"convolutions", choose_convolution_forms, .is_wanted = optimizes},
    {"sizes", settle_typical_sizes},
    {"products", move_products, .is_wanted = may_merge_weights},
    {"concat-codes", .run_with_settings = quantize_before_concats, .is_wanted = optimizes},
    {"concats", extend_concats, .is_wanted = optimizes},
    {"views", inline_views, .is_wanted = finds_narrow_operands},
    {"projections", .run_with_settings = project_sequences, .is_wanted = optimizes},
    {"split-weights", .run_with_settings = split_large_weights},
    // Folding would widen constant operands for good.
    {"narrow", .run_with_settings = keep_narrow_operands, .is_wanted = finds_narrow_operands},
    {"fold", fold_constants},
    {"masks", recompute_masks, .is_wanted = optimizes},
    {"caches", expose_caches, .is_wanted = optimizes},
    {"formulas", fuse, .is_wanted = optimizes},
    {"order", order_nodes, .is_wanted = optimizes},
    {"fuse", gather_attention, .is_wanted = optimizes},
    // Weights are rounded before scales join them, so that -O0 gives the same ones.
    {"round", .run_with_settings = round_weights, .is_wanted = rounds_weights},
    {"weight-scales", fold_scales, .is_wanted = optimizes},
    {"subnormals", zero_subnormal_weights, .is_wanted = optimizes},
    {"powers", zero_tiny_powers, .is_wanted = optimizes},
    {"scales", fold_requantization, .is_wanted = optimizes},
    {"byte-functions", tabulate_byte_functions, .is_wanted = optimizes},
    {"wide-codes", .run_with_settings = store_codes_wide, .is_wanted = optimizes},
    {"fixed-point", .run_with_settings = requantize_in_integers, .is_wanted = optimizes},
    // After fusion, so that Winograd's last transform inherits the epilogue.
    {"algorithms", .run_with_settings = choose_algorithms, .is_wanted = allows_algorithms},
    {"fp16", store_activations_as_fp16, .is_wanted = stores_fp16},
    {"axes", .run_with_settings = choose_layouts},
    {"parameters", .run_with_settings = lay_out_parameters, .is_wanted = trains},
    {"chunks", .run_with_settings = cut_batch_sums, .is_wanted = optimizes},
    {"reductions", split_reductions},
    {"repeat", repeat_small_operands, .is_wanted = optimizes},
    {"layout", lay_out_caches},
    {"constants", share_constants, .is_wanted = optimizes},
};

Strings dump_names(void) {
    static const char *const for_each_machine[] = {"steps", "pack",   "tile",
                                                   "merge", "memory", "tuning"};
    Strings names = {0};
    PUSH(names, "import");
    PUSH(names, "split");
    for (int i = 0; i < COUNT_OF(passes); i++)
        PUSH(names, passes[i].name);
    for (int i = 0; i < COUNT_OF(for_each_machine); i++)
        PUSH(names, for_each_machine[i]);
    return names;
}

typedef struct {
    const CompileOptions *options;
    Model *model;
    Compiled result;
} Compilation;

static bool dumps(const CompileOptions *options, const char *name) {
    return options->dumped_stage && same_text(options->dumped_stage, name);
}

static void finish_pass(const CompileOptions *options, const char *name, const Graph *graph) {
    if (dumps(options, name))
        fputs(dump_graph(graph), stdout);
    if (!options->dumped_stage)
        show_progress("compiling: past the stage '%s'", name);
    if (!options->skips_validation)
        verify_graph(graph);
}

static double promised_accuracy(const Graph *graph, const CompileOptions *options,
                                const Machine *machine) {
    if (options->weight_type == WEIGHT_INT8 || (options->allows_bfloat16 && machine->dots_bfloat16))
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

static void run_passes(Graph *graph, const CompileOptions *options, const Machine *machine) {
    PassSettings settings = {machine, options->weight_type ? options->weight_type : WEIGHT_FP16,
                             options->allows_bfloat16, options->avoids_winograd};
    for (const Pass *pass = passes; pass < passes + COUNT_OF(passes); pass++) {
        bool is_wanted = !pass->is_wanted || pass->is_wanted(options);
        if (is_wanted && pass->run)
            pass->run(graph);
        else if (is_wanted)
            pass->run_with_settings(graph, &settings);
        if (is_wanted || dumps(options, pass->name))
            finish_pass(options, pass->name, graph);
    }
}

static const Plan *make_plan(Graph *graph, const Table *tiles, const Backend *backend,
                             const CompileOptions *options) {
    lower_steps(graph, backend->machine, optimizes(options));
    if (optimizes(options)) {
        spread_totals(graph, backend->machine);
        defer_checks(graph, backend->machine);
        shorten_trips(graph, backend->machine);
        join_update(graph, backend->machine);
    }
    finish_pass(options, "steps", graph);
    backend->planner->prepare_operands(graph, tiles);
    finish_pass(options, "pack", graph);
    const Plan *plan = backend->planner->plan((PlanRequest){
        graph, backend->machine, backend->planner, tiles, optimizes(options) ? MOST_STAGES : 1});
    if (dumps(options, "tile"))
        fputs(dump_plan(plan), stdout);
    if (!options->skips_validation)
        verify_plan(plan);
    return plan;
}

static void add_kernel_set(Executable *executable, const Backend *backend, const Plan *plan,
                           const CompileOptions *options) {
    KernelSet *set = NEW(KernelSet);
    *set = (KernelSet){executable, backend, plan, ""};
    if (executable->sets.count || backend->isa)
        set->prefix = format("%s_", as_identifier(name_of_set(set)));
    add_kernels(set);
    if (dumps(options, "merge"))
        fputs(print_kernels(set), stdout);
    set->memory = plan_memory(plan, executable->target->is_device);
    if (dumps(options, "memory"))
        fputs(as_terminal_text(dump_memory(set->memory)), stdout);
    add_driver(set);
    if (!options->skips_validation)
        verify_kernel_set(set);
    PUSH(executable->sets, set);
}

// The instruction set is named even if it was the default, which differs between machines.
static void describe_for_updates(const Executable *executable, Strings flags) {
    Weights *weights = executable->weights;
    weights->fingerprint = code_fingerprint(executable);
    FOR_EACH (flag, flags)
        if (!starts_with(flag, "--isa="))
            PUSH(weights->flags, flag);
    if (executable->target->isa)
        PUSH(weights->flags, format("--isa=%s", executable->target->isa));
}

// The passes run once. Each machine but the last then goes on with a copy of the graph.
static const Executable *make_executable(Graph *graph, const Target *target,
                                         const CompileOptions *options) {
    const Backend *last = &LAST(target->backends);
    run_passes(graph, options, machine_for_passes(target));
    const Table *common_tiles =
        target->common_machine ? NULL : pack_weights(graph, last->machine, last->planner);
    Executable *executable = NEW(Executable);
    *executable = (Executable){graph, target, NEW(Weights), NEW(NamedAddresses)};
    executable->weights->is_updatable = options->is_updatable;
    for (const Backend *backend = target->backends.at; backend <= last; backend++) {
        if (backend->is_fallback && fits_machine(LAST(executable->sets), backend->machine))
            continue;
        if (backend->is_useful && !backend->is_useful(graph))
            continue;
        Graph *own = backend == last ? graph : copy_graph(graph);
        const Table *tiles =
            common_tiles ? common_tiles : pack_weights(own, backend->machine, backend->planner);
        add_kernel_set(executable, backend, make_plan(own, tiles, backend, options), options);
    }
    if (options->is_updatable)
        describe_for_updates(executable, options->flags);
    return executable;
}

// No input that is passed tells the size of a state's open axis. If the model allows it only one,
// as with the features in the caches of onnxruntime-genai's builder, it is pinned to that.
static DimBounds with_implied_pins(const Graph *graph, DimBounds given) {
    DimBounds bounds = {0};
    FOR_EACH (dim, graph->dims) {
        const Expr *size = graph->states.count && dim->hi == MAX_EXTENT && !is_given(graph, dim)
                               ? required_size(graph, dim)
                               : NULL;
        if (size)
            PUSH(bounds, (DimBound){dim->variable->name, size->lo, size->lo});
    }
    FOR_EACH (bound, given)
        PUSH(bounds, bound);
    return bounds;
}

Graph *import_with_state(Model *model, const CompileOptions *options) {
    model->assumed_opset = options->assumed_opset;
    model->fed_inputs = options->fed_inputs;
    declare_input_shapes(model, options->input_shapes);
    if (trains(options))
        return import_for_training(model, options->bounds, &options->training);
    model->has_kv_cache = options->pairs_caches;
    model->keeps_state = options->pairs_caches || options->state_pairs.count;
    Graph *graph = import_model(model, options->bounds);
    keep_state(graph, options->state_pairs, options->pairs_caches);
    DimBounds bounds = with_implied_pins(graph, options->bounds);
    if (bounds.count > options->bounds.count) {
        graph = import_model(model, bounds);
        keep_state(graph, options->state_pairs, options->pairs_caches);
    }
    prune(graph);
    return graph;
}

bool has_several_sets(const CompileOptions *options) {
    return options->isa && find_isas(options->isa).count > 1;
}

bool targets_webassembly(const CompileOptions *options) {
    return options->isa && same_text(options->isa, "wasm") && !options->is_freestanding;
}

static const Target *chosen_target(const CompileOptions *options) {
    bool vectorizes = !options->is_unoptimized;
    if (options->targets_opencl)
        return opencl_target(vectorizes);
    if (options->is_freestanding)
        return freestanding_target(options->isa, vectorizes);
    if (targets_webassembly(options))
        return webassembly_target(vectorizes);
    if (has_several_sets(options))
        return several_sets_target(options->isa, vectorizes);
    // Another machine must be able to make the same code, so it is not fitted to this one's caches.
    if (options->is_updatable && !options->isa)
        return cpu_target(native_isa()->name, vectorizes);
    return cpu_target(options->isa, vectorizes);
}

static const Target *sized_target(const CompileOptions *options) {
    const Target *target = chosen_target(options);
    return options->cores ? sized_for_cores(target, options->cores) : target;
}

// Each part is compiled like a model of its own.
static const Executable *make_parts(Graph *graph, const Machine *machine,
                                    const CompileOptions *options) {
    const Split *split = split_graph(graph, &options->split, machine);
    SplitBuild *build = NEW(SplitBuild);
    build->split = split;
    FOR_EACH (part, split->parts) {
        CompileOptions own = *options;
        own.targets_opencl |= options->split.parts.at[part_index].targets_opencl;
        if (graph->training)
            share_training(part.graph, graph->training, part.parameters, !part_index, split->batch);
        prune(part.graph);
        finish_pass(options, "split", part.graph);
        PUSH(build->parts, make_bundle(make_executable(part.graph, sized_target(&own), &own),
                                       format("%s_part%d", options->name, part_index),
                                       options->weights, (Metadata){0}));
        if (!options->skips_validation)
            validate_bundle(LAST(build->parts));
    }
    return whole_executable(build);
}

static void run_pipeline(void *context) {
    Compilation *compilation = context;
    const CompileOptions *options = compilation->options;
    const Target *target = sized_target(options);

    use_tuning(options->is_unoptimized ? NULL : options->tuning);
    hide_weights(options->is_updatable);
    Graph *graph = import_with_state(compilation->model, options);
    finish_pass(options, "import", graph);
    if (!options->split.parts.count && dumps(options, "split"))
        finish_pass(options, "split", graph);
    if (target->is_freestanding)
        expect_bounded_dims(graph);
    compilation->result.model = compilation->model;
    compilation->result.node_count = (int)compilation->model->proto->graph->n_node;
    const Machine *machine = machine_for_passes(target);
    compilation->result.tolerance = promised_accuracy(graph, options, machine);
    const Executable *executable = options->split.parts.count
                                       ? make_parts(graph, machine, options)
                                       : make_executable(graph, target, options);
    hide_weights(false);
    if (dumps(options, "tuning"))
        fputs(dump_decisions(), stdout);
    report_unused_choices();
    compilation->result.bundle = make_bundle(
        executable, options->name, executable->split ? WEIGHTS_EMBEDDED : options->weights,
        read_metadata(compilation->model));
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
