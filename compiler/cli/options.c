// Every command and flag, as one row each. flags.h explains the columns.
#include "compiler/cli/commands.h"
#include "compiler/cli/split_flags.h"
#include "compiler/cli/training_flags.h"
#include "compiler/onnx/lower/signature.h"
#include "runtime/core/bundle_runtime.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const Command commands[] = {
    {"", "MODEL.onnx", "compiling learning", command_compile,
     "write a bundle of sources, weights and build files",
     "dnnc model.onnx -o bundle && make -C bundle\n"
     "dnnc model.onnx -t opencl --name classifier --dim batch=1..8"},
    {"run", "MODEL.onnx", "compiling running", command_run,
     "build the bundle, run it and show its outputs",
     "dnnc run model.onnx -i image=cat.npy --save results\n"
     "dnnc run model.onnx --data test_data_set_0 -t opencl --device gpu"},
    {"verify", "CASE_DIR|MODEL.onnx", "compiling running", command_verify,
     "check it against test_data_set_* folders, or the -O0 build",
     "dnnc verify model.onnx -i image=cat.npy\n"
     "dnnc verify cases/resnet --rtol 1e-3 --atol 1e-5"},
    {"bench", "MODEL.onnx", "compiling running learning", command_bench, "time it",
     "dnnc bench model.onnx --dim batch=8 --threads 1 --profile\n"
     "dnnc bench model.onnx --runs 100 --json"},
    {"train", "MODEL.onnx", "compiling running learning", command_train,
     "train it on examples in .npy files, and write the trained model",
     "dnnc train model.onnx -i image=x.npy --labels y.npy --loss cross-entropy -o trained.onnx\n"
     "dnnc train model.onnx -i ids=x.npy --labels y.npy --loss cross-entropy --lora 8 -o "
     "tuned.onnx"},
    {"merge", "MODEL.onnx", "", command_merge, "write it with the parameters of a checkpoint",
     "dnnc merge model.onnx --checkpoint run.safetensors -o trained.onnx"},
    {"weights", "MODEL.onnx", "", command_weights,
     "write only a weights file, for a bundle that is --updatable",
     "dnnc weights retrained.onnx --like bundle/model.weights -o new.weights"},
    {"quantize", "MODEL.onnx", "", command_quantize,
     "calibrate it on examples in .npy files, and write it in 8 or 4 bits",
     "dnnc quantize model.onnx -i image=x.npy -o int8.onnx\n"
     "dnnc quantize model.onnx -i input_ids=ids.npy --kv-cache --weight-type int4 -o int4.onnx"},
    {"tune", "MODEL.onnx", "compiling running", command_tune,
     "time other tiles on this machine, and write a tuning file",
     "dnnc tune model.onnx -t opencl --device gpu -o model.tuning --budget 600\n"
     "dnnc model.onnx -t opencl --tuning model.tuning"},
    {"devices", NULL, "", command_devices, "list the OpenCL devices",
     "dnnc devices\n"
     "DNNC_DEVICE=1 dnnc devices --json"},
    {"inspect", "MODEL.onnx", "compiling learning", command_inspect,
     "show its inputs, operators, arithmetic, kernels and memory",
     "dnnc inspect model.onnx --dim batch=8\n"
     "dnnc inspect model.onnx --profile profile.json --html model.html"},
    {"operators", NULL, "", command_operators, "list the supported operators",
     "dnnc operators | grep -i pool"},
    {"print", "bash|zsh|fish|man|cmake|meson", "", command_print,
     "print a shell's completion, the man page or a build recipe",
     "source <(dnnc print bash)\n"
     "mkdir dnnc && dnnc print meson > dnnc/meson.build"},
    {0},
};

static void set_name(Options *options, const Flag *flag, const char *value) {
    if (!same_text(value, as_identifier(value)))
        bad_usage("%s needs a short C identifier, such as '%s'", flag->name, as_identifier(value));
    options->compile.name = value;
}

static void set_isa(Options *options, const Flag *flag, const char *value) {
    (void)flag;
    options->compile.is_freestanding |= find_isas(value).at[0]->is_bare_metal;
    options->compile.isa = value;
}

static Strings schedules_names(void) {
    return split(format("gpu small direct cpu %s", join(isa_names(), " ")), " ");
}

static void set_cores(Options *options, const Flag *flag, const char *value) {
    options->compile.cores = (int)parse_count(flag, value, 1, MOST_THREADS);
}

static bool is_whole_number(const char *text) {
    char *rest;
    (void)strtoll(text, &rest, 10);
    return rest != text && !*rest;
}

static void add_bound(Options *options, const Flag *flag, const char *text) {
    const char *equals = strrchr(text, '=');
    const char *sizes = equals ? equals + 1 : "";
    const char *dots = strstr(sizes, "..");
    const char *least = dots ? format("%.*s", (int)(dots - sizes), sizes) : sizes;
    const char *most = dots ? dots + 2 : sizes;
    if (equals == text || !is_whole_number(least) || !is_whole_number(most))
        bad_usage("--dim needs DIM=N or DIM=LO..HI, such as batch=1..8, not '%s'", text);
    DimBound bound = {format("%.*s", (int)(equals - text), text),
                      parse_count(flag, least, 0, MAX_EXTENT - 1),
                      parse_count(flag, most, 0, MAX_EXTENT - 1)};
    if (bound.lo > bound.hi)
        bad_usage("--dim %s: in LO..HI, the smaller number comes first", text);
    FOR_EACH (earlier, options->compile.bounds) {
        if (!same_text(earlier.name, bound.name))
            continue;
        if (earlier.lo == bound.lo && earlier.hi == bound.hi)
            return;
        bad_usage("--dim %s is given twice, with different sizes; for a range, write %s=LO..HI",
                  bound.name, bound.name);
    }
    PUSH(options->compile.bounds, bound);
}

static void set_assumed_opset(Options *options, const Flag *flag, const char *value) {
    options->compile.assumed_opset = (int)parse_count(flag, value, 1, NEWEST_OPSET);
}

static void pass_threads(Options *options, const Flag *flag, const char *value) {

    pass_to_driver(options, flag, format("%" PRId64, parse_count(flag, value, 1, MOST_THREADS)));
}

static void pass_runs(Options *options, const Flag *flag, const char *value) {
    pass_to_driver(options, flag, format("%" PRId64, parse_count(flag, value, 1, INT32_MAX)));
}

static void pass_choice(Options *options, const Flag *flag, const char *value) {
    parse_choice(flag, value);
    pass_to_driver(options, flag, value);
}

static void pass_size(Options *options, const Flag *flag, const char *value) {
    pass_to_driver(options, flag, format("%" PRId64, parse_size(flag, value)));
}

static void set_tolerance(Options *options, const Flag *flag, const char *value) {
    options->compares_elements = true;
    set_number(options, flag, value);
}

static void set_budget(Options *options, const Flag *flag, const char *value) {
    set_number(options, flag, value);
    if (options->budget == 0)
        bad_usage("%s needs more than 0 seconds", flag->name);
}

static void set_layer_count(Options *options, const Flag *flag, const char *value) {
    int *count = NEW(int);
    *count = (int)parse_count(flag, value, 0, MOST_NODES);
    *(const int **)((char *)options + flag->field) = count;
}

// Two rows may have one name if no command takes both.
const Flag flags[] = {
    {"-t", "cpu|opencl", "compiling", "the target; cpu by default",
     IS_SECOND(compile.targets_opencl)},
    {"--name", "NAME", "compiling", "prefix of files and symbols; by default the file's stem",
     set_name},
    {"--isa", "ISA", "compiling", "one or a list of @CHOICES@; by default this machine's best",
     set_isa, .choices = isa_choices},
    {"--cores", "N", "compiling", "size the tasks for N threads; by default, mostly for up to 4",
     set_cores},
    {"--freestanding", NULL, "compiling",
     "C99 with no heap, threads, files or OS; portable by default",
     SWITCH(compile.is_freestanding)},
    {"--dim", "DIM=N|LO..HI", "compiling",
     "pin or bound a dimension, named by label or as INPUT:AXIS", add_bound},
    {"--shape", "INPUT=AXES", "compiling", "declare an input's shape anew, as in x=batch,3,?,?",
     PAIRS(compile.input_shapes)},
    {"--assume-opset", "N", "compiling",
     "read a model of a newer opset than dnnc knows as if it were N", set_assumed_opset},
    {"--feed", "NAME", "compiling", "keep an input that has a default value an input",
     TEXTS(compile.fed_inputs)},
    {"--weights", "embed|file", "compiling",
     "where the weights live; by default, embedded up to 1 MiB", CHOICE(compile.weights)},
    {"--updatable", NULL, "compiling", "take the weights file of any model of the same structure",
     SWITCH(compile.is_updatable)},
    {"--weight-type", "fp16|int8|int4", "compiling",
     "store float weights in fewer bits, which loses accuracy", CHOICE(compile.weight_type)},
    {"--fp16", NULL, "compiling",
     "store weights and layers' results as float16, which loses accuracy",
     SWITCH(compile.halves_activations)},
    {"--bf16", NULL, "compiling", "multiply in bfloat16 where that is faster, which loses accuracy",
     SWITCH(compile.allows_bfloat16)},
    {"--state", "INPUT=OUTPUT", "compiling",
     "keep an output in the context, as the next run's input", add_pair,
     FIELD(compile.state_pairs, Strings)},
    {"--kv-cache", NULL, "compiling", "do so for each past and its present, paired by name",
     SWITCH(compile.pairs_caches)},
    {"--split", "PARTS", "compiling",
     "cut the model into parts, for N processes or as in cpu,opencl", set_split},
    {"--micro-batch", "N", "compile run verify bench inspect",
     "with --split: send a batch through the parts N examples at a time", set_split_micro_batch},
    {"-O0", NULL, "compiling", "plain loops, with no fusion and no vectors",
     SWITCH(compile.is_unoptimized)},
    {"--no-winograd", NULL, "compiling", "compute every convolution and product directly",
     SWITCH(compile.avoids_winograd)},
    {"--tuning", "FILE", "compiling weights", "use the tiles that `dnnc tune` has measured",
     TEXT(tuning_path)},
    {"--no-validate", NULL, "compiling",
     "skip the verifiers, and libclang's check of the generated code",
     SWITCH(compile.skips_validation)},
    {"--dump", "STAGE", "compiling", "print the program after a stage of the pipeline",
     TEXT(compile.dumped_stage), dump_names},

    {"-o", "DIR", "compile", "where to write the bundle; by default generated/NAME-TARGET",
     TEXT(output_folder)},
    {"--amalgamate", NULL, "compile",
     "write only NAME.h, NAME.c, NAME_runtime.c and any weights file", SWITCH(amalgamates)},
    {"--shared", NULL, "compile", "also build libNAME.so, with $CC and without make",
     SWITCH(builds_shared)},
    {"--depfile", "FILE", "compile", "list the files that were read, as a rule for Make or Ninja",
     TEXT(depfile)},

    {"--like", "FILE", "weights", "a weights file that the program takes", TEXT(old_weights_path)},
    {"-o", "FILE", "weights", "the weights file to write", TEXT(new_weights_path)},

    {"--data", "DIR", "running", "a folder of input_N.pb files", TEXT(run.data_folder)},
    {"-i", "NAME=FILE", "running", "one input, from a .npy or .pb file, or strings as text",
     PAIRS(run.input_files)},
    {"--threads", "N", "running", "how many threads to use; by default, all", pass_threads},
    {"--flush-subnormals", NULL, "running",
     "compute with zero for subnormal floats, which is faster", pass_to_driver},
    {"--device", "DEVICE", "running", "for OpenCL: gpu, cpu, a number or part of a name",
     pass_to_driver},
    {"--schedules", "SET", "running",
     "which kernels: a set of --isa; for OpenCL gpu, small, direct or cpu", pass_choice,
     .choices = schedules_names},
    {"--max-memory", "SIZE", "running",
     "the most for data-dependent tensors, such as 512M; 4G by default", pass_size},

    {"--loss", "KIND[:OUTPUT]", "learning", "train to minimise one of @CHOICES@", set_loss,
     .choices = loss_names},
    {"--class-axis", "N", "learning", "for cross-entropy: the output's axis of classes",
     set_class_axis},
    {"--optimizer", "sgd|adam|adamw", "learning", "adam by default",
     CHOICE(compile.training.optimizer)},
    {"--only", "GLOB", "learning", "train only the initializers that match",
     TEXTS(compile.training.only)},
    {"--freeze", "GLOB", "learning", "leave those that match as they are",
     TEXTS(compile.training.frozen)},
    {"--lora", "RANK", "learning", "train low-rank additions to the weights of products",
     set_lora_rank},
    {"--lr", "X", "learning", "the learning rate; 0.001 by default", SETTING(learning_rate)},
    {"--momentum", "X", "learning", "SGD's, 0 by default; or Adam's first beta, 0.9",
     SETTING(momentum)},
    {"--weight-decay", "X", "learning", "0 by default, and 0.01 for AdamW", SETTING(weight_decay)},
    {"--clip", "X", "learning", "the largest norm of the gradient", SETTING(clip)},

    {"-o", "FILE", "train merge", "the trained model to write", TEXT(train.trained.path)},
    {"--for-inference", NULL, "train merge",
     "write BatchNormalization and Dropout in evaluation mode",
     SWITCH(train.trained.is_for_inference)},
    {"--labels", "FILE", "train", "the examples' labels, as a .npy file",
     TEXT(train.batching.labels_path)},
    {"--batch", "N", "train", "the examples of one step; 32 by default", set_batch,
     FIELD(train.batching.batch, int64_t)},
    {"--micro-batch", "N", "train", "take a batch in parts of this size, to save memory", set_batch,
     FIELD(train.batching.micro_batch, int64_t)},
    {"--epochs", "N", "train", "how often to go through the examples; once by default", set_length,
     FIELD(train.counts_epochs, bool)},
    {"--steps", "N", "train", "or how many steps to take", set_length,
     FIELD(train.counts_steps, bool)},
    {"--warmup", "N", "train", "raise the learning rate over this many steps", pass_count},
    {"--schedule", "constant|cosine", "train", "what the rate does after that", pass_choice},
    {"--seed", "N", "train", "of the examples' order, and of dropout; 0 by default", pass_count},
    {"--no-shuffle", NULL, "train", "take the examples in the files' order", pass_to_driver},
    {"--validate", "FRACTION", "train", "hold out this part of the examples, and evaluate on it",
     set_validation},
    {"--checkpoint", "FILE", "train", "save to it as training goes, and resume from it",
     TEXT(train.checkpoint_path)},
    {"--checkpoint-every", "N", "train", "save after this many steps; by default, by the clock",
     pass_count},
    {"--chart", "FILE", "train", "draw the loss, as SVG", TEXT(train.chart_path)},
    {"--show-time", NULL, "train", "end each epoch's line with the seconds so far", pass_to_driver},
    {"--processes", "N", "train", "share each batch among N processes, which mpirun starts",
     set_processes},
    {"--shards", "S", "train", "cut each batch into S shards; the result depends on S, not on N",
     set_shards},
    {"--sync", "MODE", "train", "how the processes agree: step (the default), average:K or server",
     set_sync},
    {"--launcher-options", "WORDS", "run verify bench train",
     "more for mpirun, such as '--hostfile hosts'", TEXT(run.launcher_options)},
    {"--stall-limit", "SECONDS", "run verify bench train",
     "the longest wait for another process; 600 by default", pass_stall_limit},
    {"--json", NULL, "train", "print one JSON object", SWITCH(prints_json)},
    {"--checkpoint", "FILE", "merge", "the checkpoint to take them from",
     TEXT(train.checkpoint_path)},

    {"-o", "FILE", "quantize", "the quantised model to write", TEXT(quantize.path)},
    {"-i", "NAME=FILE", "quantize", "the examples of one input, along a .npy file's first axis",
     PAIRS(run.input_files)},
    {"--weight-type", "int8|int4", "quantize",
     "int8 weights and activations, by default; or int4 weights alone",
     IS_SECOND(quantize.has_four_bits)},
    {"--validate", "FRACTION", "quantize",
     "hold out this part, and measure the error on it; 0.2 by default", set_setting,
     FIELD(quantize.validation, const double *)},
    {"--costliest", "N", "quantize", "list so many layers; 5 by default, and 0 saves the time",
     set_layer_count, FIELD(quantize.listed, const int *)},
    {"--keep-costliest", "N", "quantize", "leave so many of the costliest layers in float32",
     set_layer_count, FIELD(quantize.kept_count, const int *)},
    {"--keep-float", "GLOB", "quantize", "leave the layers whose names match in float32",
     TEXTS(quantize.kept)},
    {"--dim", "DIM=N", "quantize", "pin a dimension, such as a batch that must be 1", add_bound},
    {"--assume-opset", "N", "quantize",
     "read a model of a newer opset than dnnc knows as if it were N", set_assumed_opset},
    {"--state", "INPUT=OUTPUT", "quantize", "this input needs no examples, and starts as zeros",
     add_pair, FIELD(compile.state_pairs, Strings)},
    {"--kv-cache", NULL, "quantize", "nor does any past, which starts empty",
     SWITCH(compile.pairs_caches)},
    {"--threads", "N", "quantize", "how many threads run the model; by default, all", pass_threads},
    {"--json", NULL, "quantize", "print one JSON object", SWITCH(prints_json)},

    {"--save", "DIR", "run", "write output_N files there", TEXT(save_folder)},
    {"--save-format", "npy|pb", "run", "the format of those files; npy by default",
     IS_SECOND(saves_protobuf)},

    {"--rtol", "X", "verify", "compare each element, within atol + rtol * |expected|",
     set_tolerance, FIELD(rtol, double)},
    {"--atol", "X", "verify", "the absolute part of that tolerance", set_tolerance,
     FIELD(atol, double)},

    {"--runs", "N", "bench", "how many runs to time; by default, as many as fit in two seconds",
     pass_runs},
    {"--batch", "N", "bench", "pin the first axis of every input", set_bench_batch},
    {"--profile", NULL, "bench", "also time each kernel", pass_to_driver},
    {"--skip-weights-check", NULL, "bench", "do not read a weights file through at creation",
     pass_to_driver},
    {"--json", NULL, "bench devices", "print one JSON object", pass_to_driver},

    {"-o", "FILE", "tune", "the tuning file to write, or to add to", TEXT(new_tuning_path)},
    {"--budget", "SECONDS", "tune", "the most time to take, builds included; 300 by default",
     set_budget, FIELD(budget, double)},

    {"--json", NULL, "inspect operators", "print one JSON object", SWITCH(prints_json)},
    {"--declared", NULL, "inspect", "tell only what the file declares, without compiling",
     SWITCH(reads_declarations)},
    {"--html", "FILE", "inspect", "write a page with the fused graph and the memory plan",
     TEXT(page_path)},
    {"--profile", "FILE", "inspect", "add the times from `dnnc bench --profile --json`",
     TEXT(profile_path)},
    {0},
};

static void check_updatable(const CompileOptions *options) {
    if (options->is_freestanding || options->weights == WEIGHTS_EMBEDDED)
        bad_usage("--updatable keeps the weights in a file, and %s in the program",
                  options->is_freestanding ? "--freestanding" : "--weights embed");
    if (options->training.loss)
        bad_usage("--updatable does not apply to a bundle that trains, which takes new parameters "
                  "from a checkpoint");
}

void check_options(const Options *options) {
    check_learning_options(&options->compile);
    check_split_options(options);
    const char *name = options->compile.name;
    if (name && is_system_prefix(name, options->compile.targets_opencl))
        bad_usage(
            "--name %s would clash with names in the C headers; choose another, such as '%s_model'",
            name, name);
    if (options->compile.isa && options->compile.targets_opencl)
        bad_usage("--isa applies only to the cpu target");
    if (targets_webassembly(&options->compile) && options->compile.training.loss)
        bad_usage("--isa wasm cannot train: its ES module only runs a model");
    if (targets_webassembly(&options->compile) && options->builds_shared)
        bad_usage("--isa wasm has no shared library, for --shared or for Python; `make` in the "
                  "bundle builds its module");
    if (has_several_sets(&options->compile) && options->compile.is_freestanding)
        bad_usage("--freestanding takes one instruction set, and --isa %s names several",
                  options->compile.isa);
    if (has_several_sets(&options->compile) && options->compile.allows_bfloat16)
        bad_usage("--bf16 takes one instruction set, since others could not read its weights; "
                  "--isa %s names several",
                  options->compile.isa);
    if (options->compile.is_freestanding && options->compile.targets_opencl)
        bad_usage(
            "--freestanding applies only to the cpu target: OpenCL needs an operating system");
    if (options->compile.is_updatable)
        check_updatable(&options->compile);
    if (options->compile.is_freestanding && options->compile.weights == WEIGHTS_IN_FILE)
        bad_usage(
            "--freestanding has no files, so its weights are always embedded; drop --weights file");
}
