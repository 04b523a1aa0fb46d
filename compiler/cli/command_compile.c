// Writes a bundle, and says what it holds.
#include "compiler/cli/commands.h"

#include "compiler/cli/depfile.h"
#include "compiler/onnx/read/inputs.h"
#include "compiler/support/terminal.h"
#include "compiler/tools/run/runner.h"
#include "compiler/tools/train/report.h"
#include "targets/bundle/amalgamation.h"
#include "targets/bundle/split.h"

static const char *describe_workspace(const Executable *executable) {
    int64_t shared;
    int64_t scratch;
    const char *pool =
        main_set(executable)->memory->pool_blocks ? ", and a pool for data-dependent sizes" : "";
    if (!largest_workspace(executable, &shared, &scratch))
        return format("depends on the input sizes%s", pool);
    if (executable->target->is_freestanding)
        return format("%s, static%s", format_bytes(shared + scratch), pool);
    return format("%s%s%s", format_bytes(shared),
                  scratch ? format(" plus %s per thread", format_bytes(scratch)) : "", pool);
}

static void write_products(const Options *options, const Bundle *bundle, const char *folder) {
    Strings sources = files_read();
    FOR_EACH (source, sources)
        if (is_same_file(source, options->depfile))
            fail_as(FAILURE_USAGE, "--depfile would overwrite '%s', which is being read", source);
    if (options->builds_shared && bundle->executable->target->is_webassembly)
        fail_as(FAILURE_USAGE, "--shared builds for this machine, so it cannot go with --isa wasm");
    if (options->builds_shared)
        bundle = with_shared_library(bundle);
    show_progress("writing %s", folder);
    (options->amalgamates ? write_amalgamation : write_bundle)(bundle, folder);
    clear_progress();
    if (options->depfile)
        write_depfile(options->depfile, path_join(folder, format("%s.h", bundle->name)), sources);
}

static void print_next_steps(FILE *out, const Options *options, const Bundle *bundle,
                             const char *folder) {
    const char *name = bundle->name;
    fprintf(out, "wrote %s\n", as_terminal_text(folder));
    if (options->amalgamates) {
        fprintf(out, "next: include %s.h, compile %s.c%s and %s_runtime.c, and link with %s\n",
                name, name, bundle->set_files.count ? format(", %s_set*.c", name) : "", name,
                bundle->executable->target->libraries);
        return;
    }
    if (options->builds_shared) {
        fprintf(out, "next: include %s.h, and link with lib%s.so\n", name, name);
        return;
    }
    const char *make = as_terminal_text(format("make -C %s", as_shell_word(folder)));
    fprintf(out, "next: %s        # builds %s\n", styled(out, STYLE_COMMAND, make),
            bundle->executable->target->is_webassembly
                ? format("%s.wasm; import %s.mjs to call it", name, name)
                : format("lib%s.a; %s.h tells how to call it", name, name));
    fprintf(out, "      %s  # times it\n", styled(out, STYLE_COMMAND, format("%s bench", make)));
    if (split_of(bundle))
        fprintf(out, "      %s    # builds %s_bench_mpi, for mpirun -n %d\n",
                styled(out, STYLE_COMMAND, format("%s mpi", make)), name,
                split_of(bundle)->parts.count);
}

static void print_state(FILE *out, const Graph *graph) {
    int caches = 0;
    FOR_EACH (state, graph->states)
        caches += state.axis >= 0;
    if (graph->states.count)
        fprintf(out, "state:     %d appended in place, %d written anew in each run\n", caches,
                graph->states.count - caches);
}

// Before version 4 of the format every weight had to be an input too, which means nothing.
static void print_defaults(FILE *out, const Model *model) {
    ModelInputs inputs = model_inputs(model);
    ModelInputs fixed = {0};
    FOR_EACH (input, inputs)
        if (keeps_default(model, input))
            PUSH(fixed, input);
    if (fixed.count && model->proto->ir_version >= 4)
        fprintf(out, "defaults:  compiled in for %s; --feed NAME keeps one an input\n",
                as_terminal_text(list_inputs(fixed, true)));
}

static void print_build(FILE *out, const char *subject, const Bundle *bundle) {
    const Executable *executable = bundle->executable;
    const Target *target = executable->target;
    for (int i = 0; i < (target->is_device ? 1 : executable->sets.count); i++) {
        const KernelSet *set = executable->sets.at[i];
        fprintf(out, "%s became %d kernel%s (%d distinct) for %s\n", subject, set->launches.count,
                plural(set->launches.count), set->functions.count,
                set->backend->isa ? name_of_set(set)
                : target->isa     ? target->isa
                                  : target->name);
    }
    fprintf(out, "weights:   %s, %s\n", format_bytes(executable->weights->bytes),
            bundle->embeds_weights
                ? "embedded"
                : format("in %s.weights%s", bundle->name,
                         executable->weights->is_updatable ? ", which `dnnc weights` can replace"
                                                           : ""));
    fprintf(out, "workspace: %s\n", describe_workspace(executable));
}

void command_compile(const Options *options) {
    if (options->builds_shared && options->amalgamates)
        fail_as(FAILURE_USAGE, "--amalgamate writes only sources, so it cannot go with --shared");
    CompileOptions compile_options = options->compile;
    if (!compile_options.name)
        compile_options.name = default_name(options->path, &compile_options);
    Compiled compiled = compile(read_model(options->path), &compile_options);
    const Bundle *bundle = compiled.bundle;
    const Executable *executable = bundle->executable;
    const Target *target = executable->target;
    const char *folder = options->output_folder
                             ? options->output_folder
                             : format("generated/%s-%s", bundle->name, target->name);
    write_products(options, bundle, folder);
    FILE *out = compile_options.dumped_stage ? stderr : stdout;
    Bundles parts = parts_of_bundle(bundle);
    FOR_EACH (part, parts)
        print_build(out,
                    split_of(bundle)
                        ? format("part %d", part_index)
                        : format("%d node%s", compiled.node_count, plural(compiled.node_count)),
                    part);
    print_state(out, executable->graph);
    print_defaults(out, compiled.model);
    if (executable->graph->training)
        print_training(out, executable->graph->training);
    print_next_steps(out, options, bundle, folder);
}
