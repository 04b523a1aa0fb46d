// Trains a model: builds the loop that a training bundle ships, runs it, and writes the parameters
// that it leaves back into the model's file.
#include "compiler/cli/commands.h"
#include "compiler/cli/flags.h"
#include "compiler/support/terminal.h"
#include "compiler/tools/run/launcher.h"
#include "compiler/tools/run/runner.h"
#include "compiler/tools/train/report.h"
#include "runtime/training/bundle_checkpoint.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static void check_training_options(const Options *options) {
    const TrainOptions *train = &options->train;
    Loss loss = options->compile.training.loss;
    if (!loss)
        bad_usage("train needs --loss, which is one of: %s", join(loss_names(), ", "));
    if (!train->trained.path)
        bad_usage("train needs -o TRAINED.onnx");
    if (!train->batching.labels_path != (loss == LOSS_OUTPUT))
        bad_usage(loss == LOSS_OUTPUT
                      ? "--loss output takes no --labels; give all that the model reads with -i"
                      : "this loss needs --labels FILE.npy");
    if (train->counts_epochs && train->counts_steps)
        bad_usage("give --epochs or --steps, not both");
    if (options->compile.is_freestanding)
        bad_usage("train runs on this machine; `dnnc MODEL.onnx --loss KIND --freestanding` writes "
                  "a bundle that trains on another");
    if (options->run.data_folder)
        bad_usage("train reads its examples from .npy files; give them with -i NAME=FILE");
}

static void check_process_options(const Options *options) {
    const TrainOptions *train = &options->train;
    int64_t shards = train->batching.shards;
    if (train->sync != SYNC_STEP && train->processes < 2)
        bad_usage("that --sync needs --processes 2 or more");
    if (train->sync != SYNC_STEP && shards)
        bad_usage("--shards applies only to --sync step");
    if (shards && shards < train->processes)
        bad_usage("each process needs a shard, so --shards must be at least %d", train->processes);
    if (options->compile.split.parts.count && (train->processes || shards))
        bad_usage("--split cannot go with --processes or --shards");
}

static int process_count(const Options *options) {
    const SplitOptions *split = &options->compile.split;
    return split->uses_processes ? split->parts.count : options->train.processes;
}

// The parts take a batch in micro-batches themselves, so the loop hands them all of it.
static Options with_micro_batches_in_parts(Options options) {
    Strings given = options.run.driver_flags;
    options.compile.split.micro_batch = options.train.batching.micro_batch;
    options.train.batching.micro_batch = 0;
    options.run.driver_flags = (Strings){0};
    for (int i = 0; i < given.count; i++) {
        if (same_text(given.at[i], "--micro-batch"))
            i++;
        else
            PUSH(options.run.driver_flags, given.at[i]);
    }
    return options;
}

// One process needs no MPI, unless the user has words for the launcher.
static bool uses_mpi(const Options *options) {
    return process_count(options) > 1 || options->run.launcher_options;
}

// As the loop will choose them.
static int64_t shards_of_batch(const TrainOptions *train) {
    if (train->sync != SYNC_STEP)
        return train->sync == SYNC_AVERAGE ? train->processes : 1;
    return shards_of_run(train->batching.shards, saved_shards(train->checkpoint_path),
                         train->processes);
}

static bool is_one_place(const char *a, const char *b) {
    return a && b &&
           (is_same_file(a, b) || (same_text(path_name(a), path_name(b)) &&
                                   is_same_file(path_folder(a), path_folder(b))));
}

static void expect_separate_files(const TrainOptions *train) {
    const char *written[] = {train->trained.path, train->checkpoint_path, train->chart_path};
    Strings sources = files_read();
    for (int i = 0; i < COUNT_OF(written); i++) {
        if (!written[i])
            continue;
        if (is_folder(written[i]))
            fail("cannot write '%s': it is a folder", written[i]);
        make_folders(path_folder(written[i]));
        if (!path_exists(written[i]))
            expect_room(written[i], 1);
        for (int earlier = 0; earlier < i; earlier++)
            if (is_one_place(written[i], written[earlier]))
                bad_usage("'%s' is given for two different files", written[i]);
        if (is_one_place(written[i], data_path(train->trained.path)))
            bad_usage("'%s' is kept for the trained model's external data", written[i]);
        FOR_EACH (source, sources)
            if (is_same_file(source, written[i]))
                bad_usage("that would overwrite '%s', which is being read", source);
    }
}

// The runner builds what is part of the bench driver, so the loop takes its place.
static Runner build_loop_program(const Bundle *bundle, bool links_mpi) {
    Bundle *copy = NEW(Bundle);
    *copy = *bundle;
    copy->files = (BundleFiles){0};
    FOR_EACH (file, bundle->files) {
        if (file.part == PART_OF_BENCH)
            continue;
        file.part = file.part == PART_OF_TRAINING ? PART_OF_BENCH : file.part;
        PUSH(copy->files, file);
    }
    return links_mpi ? build_mpi_runner(copy) : build_runner(copy);
}

static void add_flag(Strings *words, const char *name, const char *value) {
    if (!value)
        return;
    PUSH(*words, name);
    PUSH(*words, value);
}

static const char *number_text(const double *number) {
    return number ? format("%.17g", *number) : NULL;
}

// Returns the path of the checkpoint that the loop has left. A job's process 0 may be on a machine
// where --checkpoint names another file than here, so it also leaves a result beside the program.
static const char *run_loop(const Runner *runner, const Options *options, InputFiles files,
                            Strings launcher) {
    enum { BAD_USAGE = 2, SIGNALLED = 128 };
    const TrainOptions *train = &options->train;
    const TrainingOptions *settings = &options->compile.training;
    const char *errors = path_join(runner->folder, "errors");
    const char *checkpoint = train->checkpoint_path;
    const char *result = checkpoint && !launcher.count
                             ? checkpoint
                             : path_join(runner->folder, "result.safetensors");
    const bundle_training_program *program = &runner->bundle->executable->graph->training->program;
    int64_t floats = program->total_count + program->info.moment_count * program->learned_count;
    expect_room(result, floats * type_bytes(TYPE_F32));
    if (checkpoint && result != checkpoint)
        expect_room(checkpoint, floats * type_bytes(TYPE_F32));
    Strings command = program_command(runner);
    add_flag(&command, "--errors", errors);
    add_flag(&command, "--parent", launcher.count ? NULL : format("%d", (int)getpid()));
    add_flag(&command, "--checkpoint", checkpoint);
    add_flag(&command, "--result", result == checkpoint ? NULL : result);
    add_flag(&command, "--labels", train->batching.labels_path);
    add_flag(&command, "--lr", number_text(settings->learning_rate));
    add_flag(&command, "--momentum", number_text(settings->momentum));
    add_flag(&command, "--weight-decay", number_text(settings->weight_decay));
    add_flag(&command, "--clip", number_text(settings->clip));
    FOR_EACH (file, files)
        add_flag(&command, "-i", format("%s=%s", file.input, file.path));
    FOR_EACH (flag, options->run.driver_flags)
        PUSH(command, flag);
    if (options->prints_json)
        PUSH(command, "--quiet");
    clear_progress();
    Strings job = launcher;
    FOR_EACH (word, command)
        PUSH(job, word);
    int status = launcher.count ? run_launcher(job, NULL) : run_process(job, NULL);
    if (launcher.count && !path_exists(status ? errors : result))
        fail("the job could not start, or one of its processes has died; see the message of %s "
             "above%s",
             launcher.at[0],
             checkpoint && path_exists(checkpoint)
                 ? ". The same command resumes from the checkpoint"
                 : "");
    if (status > SIGNALLED && !launcher.count)
        fail("the training program was stopped by a signal: %s", strsignal(status - SIGNALLED));
    if (status) {
        Bytes cause = path_exists(errors) ? read_file(errors) : bytes_of("");
        cause = cause.count ? cause : bytes_of("the training program failed");
        fail_as(status == BAD_USAGE ? FAILURE_USAGE : FAILURE_INVALID, "%.*s", (int)cause.count,
                (const char *)cause.at);
    }
    return result;
}

typedef struct {
    Model *model;
    const Checkpoint *checkpoint;
    Destination destination;
} Merge;

static void merge(void *context) {
    const Merge *it = context;
    write_trained_model(it->model, it->checkpoint, it->destination);
}

// If the model cannot be written, the checkpoint is all that is left of the training. So one that
// lies in the temporary folder moves out of it.
static void merge_or_keep(Merge work, bool is_temporary) {
    const Failure *failure = attempt(merge, &work);
    if (!failure)
        return;
    Failure cause = {failure->kind, format("%s", failure->message)};
    const char *kept = work.checkpoint->path;
    if (is_temporary) {
        const char *folder = path_folder(kept);
        kept = path_join(path_folder(folder), format("trained-%s.safetensors", path_name(folder)));
        rename_path(work.checkpoint->path, kept);
    }
    if (cause.kind == FAILURE_UNSUPPORTED) // merging again would not help
        fail_as(cause.kind, "%s. The trained values are in '%s'", cause.message, kept);
    fail_as(cause.kind, "%s. The training is not lost: give `dnnc merge` --checkpoint '%s'",
            cause.message, kept);
}

static void train_model(const Options *options) {
    const TrainOptions *train = &options->train;
    check_training_options(options);
    check_process_options(options);
    Strings launcher = uses_mpi(options)
                           ? launcher_command(process_count(options), options->run.launcher_options)
                           : (Strings){0};
    Model *model = read_model(options->path);
    InputFiles files = find_input_files(model, options->run.input_files, NULL);
    CompileOptions compiling = options->compile;
    model->fed_inputs = compiling.fed_inputs;
    Batching batching = train->batching;
    batching.shards = shards_of_batch(train);
    fit_to_examples(&compiling, model, files, batching);
    expect_writable(model, train->trained);
    expect_separate_files(train);
    // These go to the loop as it starts, so that changing one needs no new build.
    TrainingOptions *settings = &compiling.training;
    settings->learning_rate = settings->momentum = settings->weight_decay = settings->clip = NULL;
    Compiled compiled = compile_to_run(model, compiling);
    const Training *training = graph_of(compiled)->training;
    print_training(options->prints_json ? NULL : stdout, training);
    Runner runner = build_loop_program(compiled.bundle, uses_mpi(options));

    Checkpoint checkpoint = read_checkpoint(run_loop(&runner, options, files, launcher), model);
    merge_or_keep((Merge){model, &checkpoint, train->trained},
                  checkpoint.path != train->checkpoint_path);
    if (!train->trained.is_for_inference && is_in_training_mode(model))
        say("note: the trained model is still in training mode; --for-inference would switch off "
            "its dropout, and have it use its running statistics");
    const Tensor *history = table_get_named(&checkpoint.by_name, CHECKPOINT_HISTORY);
    if (train->chart_path)
        write_bytes(train->chart_path, bytes_of(loss_chart(history, training->program.info.loss)));
    if (options->prints_json)
        puts(print_json(training_report(training, history), false));
    else
        printf("wrote %s\n", as_terminal_text(train->trained.path));
}

void command_train(const Options *options) {
    const Options own =
        options->compile.split.parts.count ? with_micro_batches_in_parts(*options) : *options;
    train_model(&own);
}

void command_merge(const Options *options) {
    const TrainOptions *train = &options->train;
    if (!train->checkpoint_path || !train->trained.path)
        bad_usage("merge needs --checkpoint FILE and -o TRAINED.onnx");
    Model *model = read_model(options->path);
    Checkpoint checkpoint = read_checkpoint(train->checkpoint_path, model);
    expect_writable(model, train->trained);
    int changed = write_trained_model(model, &checkpoint, train->trained);
    printf("wrote %s, with new values for %d initializer%s\n",
           as_terminal_text(train->trained.path), changed, plural(changed));
}
