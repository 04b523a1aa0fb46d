// The training loop. Which examples a step takes follows from the seed and the step's number alone,
// so a checkpoint needs no more than that number to resume with the same bits.
#include "runtime/training/bundle_loop.h"
#include "runtime/core/bundle_scalar.h"
#include "runtime/os/bundle_os.h"
#include "runtime/os/bundle_process.h"
#include "runtime/training/bundle_checkpoint.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

static _Atomic int received_signal;

static void receive_signal(int number) {
    received_signal = number;
}

// ---- Before the first step

static int64_t shards_of_batch(const Loop *loop) {
    return loop->options.sync == SYNC_SERVER ? 1 : loop->shards;
}

static void plan_batches(Loop *loop) {
    const LoopOptions *options = &loop->options;
    const int64_t fixed = loop->examples.fixed_batch;
    const int64_t unit = loop->unit = fixed ? fixed : 1;
    loop->held_count = held_out_count(loop->examples.count, options->validation);
    loop->held_count = (loop->held_count + unit - 1) / unit * unit;
    loop->training_count = loop->examples.count - loop->held_count;
    loop->used_count = loop->training_count / unit * unit;
    if (loop->used_count <= 0)
        loop_stop(1,
                  "too few examples to train on: there are %lld, %lld are held out, and the model "
                  "takes at least %lld at a time",
                  (long long)loop->examples.count, (long long)loop->held_count, (long long)unit);
    loop->batch = options->batch ? options->batch : fixed > 1 ? fixed : DEFAULT_BATCH;
    loop->batch = min_int(loop->batch, loop->used_count);
    const int64_t shards = shards_of_batch(loop);
    if (loop->used_count / unit < shards)
        loop_stop(2,
                  "%lld examples to train on are enough for at most %lld shards or processes, not "
                  "%lld",
                  (long long)loop->training_count, (long long)(loop->used_count / unit),
                  (long long)shards);
    if (shards > 1 && loop->batch / unit < shards)
        loop_stop(2, "a batch of %lld is too small for %lld shards; raise --batch to at least %lld",
                  (long long)loop->batch, (long long)shards, (long long)shards * unit);
    const int64_t largest_shard = (loop->batch + shards - 1) / shards;
    loop->micro_batch =
        min_int(options->micro_batch ? options->micro_batch : largest_shard, largest_shard);
    if (loop->batch % unit || (fixed && options->micro_batch && loop->micro_batch != fixed))
        loop_stop(2,
                  "the model takes %lld examples at a time, so that is the only --micro-batch, and "
                  "--batch must be a multiple of it",
                  (long long)fixed);
    loop->micro_batch = fixed ? fixed : loop->micro_batch;
    loop->steps_per_epoch = (loop->used_count + loop->batch - 1) / loop->batch;
    const int64_t epochs = options->epochs ? options->epochs : 1;
    loop->steps =
        options->steps ? options->steps : min_int(loop->steps_per_epoch, INT32_MAX) * epochs;
    if (loop->steps > INT32_MAX)
        loop_stop(2, "that would be more than %d steps", INT32_MAX);
    loop->options.settings.cosine_steps = options->uses_cosine ? loop->steps : 0;
    if (loop->used_count < loop->training_count && !loop_job->rank)
        fprintf(stderr,
                "note: the model takes %lld examples at a time, so each epoch leaves out %lld\n",
                (long long)fixed, (long long)(loop->training_count - loop->used_count));
}

static void split_examples(Loop *loop) {
    loop->split = loop_allocate((size_t)loop->examples.count, sizeof *loop->split);
    loop->order = loop_allocate((size_t)loop->training_count, sizeof *loop->order);
    for (int64_t i = 0; i < loop->examples.count; i++)
        loop->split[i] = i;
    if (loop->held_count && !loop->options.keeps_order)
        bundle_shuffle(loop->split, loop->examples.count, loop->options.settings.seed, -1);
}

static void add_note(Loop *loop, const char *key, const char *format, ...) {
    char *value = loop->note_values[loop->extras.note_count];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, NOTE_BYTES, format, arguments);
    va_end(arguments);
    loop->notes[loop->extras.note_count++] = (bundle_note){key, value};
}

// Whatever decides the steps that have been taken. So a run may be made longer, unless its rate
// follows a cosine.
static void describe_run(Loop *loop) {
    const bundle_settings *settings = &loop->options.settings;
    add_note(loop, "--lr", "%.15g", settings->learning_rate);
    add_note(loop, "--momentum", "%.15g", settings->momentum);
    add_note(loop, "--weight-decay", "%.15g", settings->weight_decay);
    add_note(loop, "--clip", "%.15g", settings->clip);
    add_note(loop, "--warmup", "%lld", (long long)settings->warmup_steps);
    add_note(loop, "--schedule", settings->cosine_steps ? "cosine over %lld steps" : "constant",
             (long long)settings->cosine_steps);
    add_note(loop, "--seed", "%llu", (unsigned long long)settings->seed);
    add_note(loop, "order", loop->options.keeps_order ? "as given" : "shuffled");
    add_note(loop, "--batch", "%lld", (long long)loop->batch);
    add_note(loop, "--validate", "%lld examples", (long long)loop->held_count);
    add_note(loop, "data", "%016llx", (unsigned long long)loop_fingerprint(&loop->examples));
    add_note(loop, "--micro-batch", "%lld", (long long)loop->micro_batch);
    add_note(loop, "--shards", "%lld", (long long)shards_of_batch(loop));
    loop->extras.notes = loop->notes;
    loop->extras.history_columns = HISTORY_COLUMNS;
    loop->extras.history_rows = loop->steps;
    // Only the steps that are taken get memory.
    const uint64_t bytes = (uint64_t)loop->steps * HISTORY_COLUMNS * sizeof(float);
    loop->extras.history = bytes < SIZE_MAX ? bundle_os_reserve((size_t)bytes) : NULL;
    if (!loop->extras.history)
        loop_stop(1, "out of memory for the history of %lld steps", (long long)loop->steps);
}

// The last two notes follow from the shards, which may change.
static void resume(Loop *loop) {
    bundle_extras extras = loop->extras;
    const int64_t shards = shards_of_batch(loop);
    extras.note_count -= shards == loop->saved_shards ? 1 : 2;
    loop_expect(loop->context,
                bundle_load_job(loop->context, loop->options.checkpoint_path, &extras));
    if (shards != loop->saved_shards && !loop_job->rank)
        fprintf(stderr,
                "note: the checkpoint was made with --shards %lld, and this run has %lld, which "
                "gives another result\n",
                (long long)loop->saved_shards, (long long)shards);
}

// ---- Steps

static float *row_of(const Loop *loop, int64_t step) {
    return loop->extras.history + step * HISTORY_COLUMNS;
}

static void report_epoch(const Loop *loop, int64_t last) {
    const bool has_accuracy = bundle_describe_training()->has_accuracy;
    const float *row = row_of(loop, last);
    const EpochMeans means = mean_of_rows(row_of(loop, last - last % loop->steps_per_epoch),
                                          last % loop->steps_per_epoch + 1);
    loop_show_progress("");
    printf("epoch %lld, step %lld: loss %.5g", (long long)(last / loop->steps_per_epoch) + 1,
           (long long)last + 1, means.loss);
    if (has_accuracy)
        printf(", accuracy %.1f%%", 100 * means.accuracy);
    if (loop->held_count)
        printf("; validation loss %.5g", row[HISTORY_VALIDATION_LOSS]);
    if (loop->held_count && has_accuracy)
        printf(", accuracy %.1f%%", 100 * row[HISTORY_VALIDATION_ACCURACY]);
    if (loop->options.shows_time)
        printf("; %.3f s", bundle_os_seconds() - loop->start);
    putchar('\n');
    fflush(stdout);
}

static void report_progress(Loop *loop, int64_t done, double seconds_per_step) {
    enum { WIDTH = 24 };
    char line[160];
    const int filled = (int)(WIDTH * done / loop->steps);
    const long long left = llround(seconds_per_step * (double)(loop->steps - done));
    snprintf(line, sizeof line, "[%.*s%*s] step %lld of %lld, loss %.4g, %lld:%02lld left", filled,
             "########################", WIDTH - filled, "", (long long)done,
             (long long)loop->steps, row_of(loop, done - 1)[HISTORY_LOSS], left / 60, left % 60);
    loop_show_progress(line);
    loop->next_report = bundle_os_seconds() + 0.1;
}

// By default, saving takes a twentieth of the time at most.
static void save_checkpoint(Loop *loop) {
    const double start = bundle_os_seconds();
    if (!loop->options.checkpoint_path)
        return;
    loop_expect(loop->context,
                bundle_save_job(loop->context, loop->options.checkpoint_path, &loop->extras));
    loop->next_save = bundle_os_seconds() + fmax(1, 20 * (bundle_os_seconds() - start));
}

void loop_give_up(Loop *loop, int64_t step, bundle_status status, bool is_in_all) {
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", bundle_error(loop->context));
    if (is_in_all && status != BUNDLE_ERROR_DEVICE && status != BUNDLE_ERROR_TRANSPORT && step)
        save_checkpoint(loop);
    loop_stop(1, "step %lld: %s%s", (long long)step + 1, cause,
              status == BUNDLE_ERROR_NOT_FINITE ? "; check the data, lower --lr or add --clip"
              : status == BUNDLE_ERROR_POOL     ? "; raise --max-memory"
                                                : "");
}

// Any process's clock or signal decides for all.
static void save_if_due(Loop *loop, int64_t first, int64_t done) {
    enum { SAVES = 1, STOPS = 2 };
    const int64_t every = loop->options.checkpoint_steps;
    const bool is_due =
        every ? done / every > first / every : bundle_os_seconds() >= loop->next_save;
    char wishes[loop_job->process_count];
    wishes[loop_job->rank] = (char)(received_signal                 ? SAVES | STOPS
                                    : is_due || done == loop->steps ? SAVES
                                                                    : 0);
    loop_expect_arrival(bundle_gather_all(loop_job, wishes, 1));
    int wish = 0;
    for (int i = 0; i < loop_job->process_count; i++)
        wish |= wishes[i];
    if (wish & SAVES)
        save_checkpoint(loop);
    if (wish & STOPS)
        loop_stop(1, "training was interrupted after step %lld", (long long)done);
}

static int64_t take_steps(Loop *loop, int64_t first) {
    static int64_t (*const ways[])(Loop *, int64_t,
                                   int64_t) = {[SYNC_STEP] = loop_step_together,
                                               [SYNC_AVERAGE] = loop_step_and_average,
                                               [SYNC_SERVER] = loop_step_with_server};
    const int64_t epoch_stop =
        min_int((first / loop->steps_per_epoch + 1) * loop->steps_per_epoch, loop->steps);
    const int64_t done = ways[loop->options.sync](loop, first, epoch_stop);
    if (done == epoch_stop && loop->held_count)
        loop_validate(loop, done - 1);
    if (done == epoch_stop && !loop->options.is_quiet)
        report_epoch(loop, done - 1);
    return done;
}

static void run_steps(Loop *loop) {
    const LoopOptions *options = &loop->options;
    const int64_t first = bundle_get_progress(loop->context).steps;
    loop->start = bundle_os_seconds();
    if (first && !options->is_quiet)
        printf("resuming after step %lld\n", (long long)first);
    for (int64_t step = first, done; step < loop->steps; step = done) {
        if (step == first || step % loop->steps_per_epoch == 0) {
            memcpy(loop->order, loop->split, (size_t)loop->training_count * sizeof *loop->order);
            if (!options->keeps_order)
                bundle_shuffle(loop->order, loop->training_count, options->settings.seed,
                               step / loop->steps_per_epoch);
        }
        done = take_steps(loop, step);
        const double now = bundle_os_seconds();
        if (now >= loop->next_report && !loop_job->rank)
            report_progress(loop, done, (now - loop->start) / (double)(done - first));
        if (!received_signal && options->parent && bundle_os_parent() != options->parent)
            exit(1);
        if (options->checkpoint_path)
            save_if_due(loop, step, done);
    }
    loop_show_progress("");
}

#ifdef BUNDLE_IS_SPLIT
#include "runtime/split/bundle_split_job.h"
#define JOIN_JOB as_one_process
#define CONTEXT_TRANSPORT(job) join_split_job((job)->stall_seconds)
#define LEAVE_JOB(job)
#else
#define JOIN_JOB bundle_join_processes
#define CONTEXT_TRANSPORT(job) (job)
#define LEAVE_JOB bundle_leave_processes
#endif

int main(int count, char **arguments) {
    static Loop loop;
    loop_job = JOIN_JOB();
    loop.options = loop_parse_arguments(bundle_os_arguments(arguments) + (count > 0));
    loop.options.context.transport = CONTEXT_TRANSPORT(loop_job);
    const LoopOptions *options = &loop.options;
    loop.examples = loop_open_examples(options->input_paths);
    loop_share_out(&loop);
    plan_batches(&loop);
    split_examples(&loop);
    describe_run(&loop);
    loop_expect_agreement(&loop);
    loop.dims = loop_allocate((size_t)bundle_describe()->dim_count, sizeof *loop.dims);
    loop_reserve_batch(&loop.examples, loop.micro_batch, loop.dims);
    loop.context = loop_create_context(&loop);
    if (loop.saved_shards)
        resume(&loop);
    bundle_os_survive_file_limits();
    if (options->checkpoint_path)
        bundle_os_catch_interrupts(receive_signal);
    run_steps(&loop);
    if (options->result_path)
        loop_expect(loop.context,
                    bundle_save_job(loop.context, options->result_path, &loop.extras));
    bundle_destroy(loop.context);
    loop_close_examples(&loop.examples);
    LEAVE_JOB(loop_job);
    return 0;
}
