// The training loop. Which examples a step takes follows from the seed and the step's number alone,
// so a checkpoint needs no more than that number to resume with the same bits.
#include "runtime/training/bundle_loop.h"
#include "runtime/os/bundle_os.h"
#include "runtime/os/bundle_process.h"
#include "runtime/training/bundle_checkpoint.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum { MOST_NOTES = 16, NOTE_BYTES = 32 };

typedef struct {
    LoopOptions options;
    Examples examples;
    bundle_context *context;
    int64_t *dims;

    int64_t *split; // the examples that train, and then those that are held out
    int64_t *order; // the former, as the current epoch takes them
    int64_t training_count, held_count;
    int64_t used_count; // of each epoch's examples, since a fixed batch may leave some over
    int64_t batch, micro_batch, steps_per_epoch, steps;

    bundle_extras extras;
    bundle_note notes[MOST_NOTES];
    char note_values[MOST_NOTES][NOTE_BYTES];
    double next_save, next_report;
} Loop;

static _Atomic int received_signal;

static void receive_signal(int number) {
    received_signal = number;
}

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void expect_success(const bundle_context *context, bundle_status status) {
    if (status != BUNDLE_OK)
        loop_stop(1, "%s", bundle_error(context));
}

// ---- Before the first step

static void plan_batches(Loop *loop) {
    const LoopOptions *options = &loop->options;
    const int64_t fixed = loop->examples.fixed_batch;
    const int64_t unit = fixed ? fixed : 1;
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
    loop->batch = smaller(loop->batch, loop->used_count);
    loop->micro_batch =
        smaller(options->micro_batch ? options->micro_batch : loop->batch, loop->batch);
    if (loop->batch % unit || (fixed && options->micro_batch && loop->micro_batch != fixed))
        loop_stop(2,
                  "the model takes %lld examples at a time, so that is the only --micro-batch, and "
                  "--batch must be a multiple of it",
                  (long long)fixed);
    loop->micro_batch = fixed ? fixed : loop->micro_batch;
    loop->steps_per_epoch = (loop->used_count + loop->batch - 1) / loop->batch;
    const int64_t epochs = options->epochs ? options->epochs : 1;
    loop->steps =
        options->steps ? options->steps : smaller(loop->steps_per_epoch, INT32_MAX) * epochs;
    if (loop->steps > INT32_MAX)
        loop_stop(2, "that would be more than %d steps", INT32_MAX);
    loop->options.settings.cosine_steps = options->uses_cosine ? loop->steps : 0;
    if (loop->used_count < loop->training_count)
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
    add_note(loop, "--micro-batch", "%lld", (long long)loop->micro_batch);
    add_note(loop, "--validate", "%lld examples", (long long)loop->held_count);
    add_note(loop, "data", "%016llx", (unsigned long long)loop_fingerprint(&loop->examples));
    loop->extras.notes = loop->notes;
    loop->extras.history_columns = HISTORY_COLUMNS;
    loop->extras.history_rows = loop->steps;
    // Only the steps that are taken get memory.
    const uint64_t bytes = (uint64_t)loop->steps * HISTORY_COLUMNS * sizeof(float);
    loop->extras.history = bytes < SIZE_MAX ? bundle_os_reserve((size_t)bytes) : NULL;
    if (!loop->extras.history)
        loop_stop(1, "out of memory for the history of %lld steps", (long long)loop->steps);
}

static bundle_context *create_context(Loop *loop) {
    static char message[4096];
    bundle_options options = loop->options.context;
    options.message = message;
    options.message_bytes = sizeof message;
    options.max_dims = loop->dims;
    bundle_context *context;
    if (bundle_create(&context, &options) != BUNDLE_OK)
        loop_stop(1, "%s", message);
    if (bundle_set_settings(context, &loop->options.settings) != BUNDLE_OK)
        loop_stop(2, "%s", bundle_error(context));
    return context;
}

// ---- Steps

// Moves the parameters and moments to a context with a larger pool.
static bool grow_pool(Loop *loop) {
    const bundle_training_info *info = bundle_describe_training();
    const int64_t wanted = (int64_t)bundle_pool_bytes_wanted(loop->context);
    if (wanted > loop->options.max_memory)
        return false;
    loop->options.context.pool_bytes = (size_t)smaller(2 * wanted, loop->options.max_memory);
    bundle_context *larger = create_context(loop);
    for (int i = 0; i < info->parameter_count; i++) {
        const size_t count = (size_t)info->parameters[i].count;
        float *values = loop_allocate(count, sizeof *values);
        for (int k = 0; k <= (info->parameters[i].is_statistic ? 0 : info->moment_count); k++) {
            const bundle_aspect aspect =
                k ? (bundle_aspect)(BUNDLE_FIRST_MOMENT + k - 1) : BUNDLE_VALUE;
            expect_success(loop->context,
                           bundle_read_parameter(loop->context, i, aspect, values, count));
            expect_success(larger, bundle_write_parameter(larger, i, aspect, values, count));
        }
        free(values);
    }
    const bundle_progress progress = {.steps = bundle_get_progress(loop->context).steps};
    expect_success(larger, bundle_set_progress(larger, &progress));
    bundle_destroy(loop->context);
    loop->context = larger;
    return true;
}

static bundle_status take_step(Loop *loop, int64_t step, bundle_result *result) {
    const int64_t first = step % loop->steps_per_epoch * loop->batch;
    const int64_t stop = smaller(first + loop->batch, loop->used_count);
    bundle_status status = BUNDLE_OK;
    for (int64_t at = first; status == BUNDLE_OK && at < stop; at += loop->micro_batch) {
        const int64_t count = smaller(loop->micro_batch, stop - at);
        const bundle_tensor *batch = loop_gather_batch(&loop->examples, loop->order + at, count);
        status = at + count < stop ? bundle_accumulate_tensors(loop->context, batch, NULL)
                                   : bundle_train_step_tensors(loop->context, batch, result);
    }
    return status == BUNDLE_ERROR_POOL && grow_pool(loop) ? take_step(loop, step, result) : status;
}

static bundle_status validate(Loop *loop, float *row) {
    bundle_result total = {0};
    for (int64_t at = loop->training_count; at < loop->examples.count; at += loop->micro_batch) {
        const int64_t count = smaller(loop->micro_batch, loop->examples.count - at);
        bundle_result result;
        const bundle_status status = bundle_evaluate_tensors(
            loop->context, loop_gather_batch(&loop->examples, loop->split + at, count), &result);
        if (status != BUNDLE_OK)
            return status == BUNDLE_ERROR_POOL && grow_pool(loop) ? validate(loop, row) : status;
        total.loss += result.terms ? result.loss * (double)result.terms : 0;
        total.terms += result.terms;
        total.correct += result.correct;
    }
    row[HISTORY_VALIDATION_LOSS] = (float)(total.loss / (double)total.terms);
    if (bundle_describe_training()->has_accuracy)
        row[HISTORY_VALIDATION_ACCURACY] = (float)((double)total.correct / (double)total.terms);
    return BUNDLE_OK;
}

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
    expect_success(loop->context, bundle_save_checkpoint(
                                      loop->context, loop->options.checkpoint_path, &loop->extras));
    loop->next_save = bundle_os_seconds() + fmax(1, 20 * (bundle_os_seconds() - start));
}

static void give_up(Loop *loop, int64_t step, bundle_status status) {
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", bundle_error(loop->context));
    if (status != BUNDLE_ERROR_DEVICE && step)
        save_checkpoint(loop);
    loop_stop(1, "step %lld: %s%s", (long long)step + 1, cause,
              status == BUNDLE_ERROR_NOT_FINITE ? "; check the data, lower --lr or add --clip"
              : status == BUNDLE_ERROR_POOL     ? "; raise --max-memory"
                                                : "");
}

static void train_and_record(Loop *loop, int64_t step) {
    bundle_result result = {0};
    bundle_status status = take_step(loop, step, &result);
    if (status != BUNDLE_OK)
        give_up(loop, step, status);
    const int64_t epoch = step / loop->steps_per_epoch + 1;
    const float row[HISTORY_COLUMNS] = {(float)epoch,
                                        (float)result.loss,
                                        (float)result.terms,
                                        (float)result.correct,
                                        (float)result.gradient_norm,
                                        (float)result.learning_rate,
                                        NAN,
                                        NAN};
    memcpy(row_of(loop, step), row, sizeof row);
    if ((step + 1) % loop->steps_per_epoch && step + 1 < loop->steps)
        return;
    status = loop->held_count ? validate(loop, row_of(loop, step)) : BUNDLE_OK;
    if (status != BUNDLE_OK)
        give_up(loop, step, status);
    if (!loop->options.is_quiet)
        report_epoch(loop, step);
}

static void run_steps(Loop *loop) {
    const LoopOptions *options = &loop->options;
    const int64_t first = bundle_get_progress(loop->context).steps;
    const double start = bundle_os_seconds();
    if (first && !options->is_quiet)
        printf("resuming after step %lld\n", (long long)first);
    for (int64_t step = first; step < loop->steps; step++) {
        if (step == first || step % loop->steps_per_epoch == 0) {
            memcpy(loop->order, loop->split, (size_t)loop->training_count * sizeof *loop->order);
            if (!options->keeps_order)
                bundle_shuffle(loop->order, loop->training_count, options->settings.seed,
                               step / loop->steps_per_epoch);
        }
        train_and_record(loop, step);
        const double now = bundle_os_seconds();
        if (now >= loop->next_report)
            report_progress(loop, step + 1, (now - start) / (double)(step + 1 - first));
        if (!received_signal && options->parent && bundle_os_parent() != options->parent)
            exit(1);
        const bool is_due = options->checkpoint_steps ? (step + 1) % options->checkpoint_steps == 0
                                                      : now >= loop->next_save;
        if (is_due || received_signal || step + 1 == loop->steps)
            save_checkpoint(loop);
        if (received_signal)
            loop_stop(1, "training was interrupted after step %lld", (long long)step + 1);
    }
    loop_show_progress("");
}

int main(int count, char **arguments) {
    static Loop loop;
    loop.options = loop_parse_arguments(bundle_os_arguments(arguments) + (count > 0));
    const LoopOptions *options = &loop.options;
    loop.examples = loop_open_examples(options->input_paths);
    plan_batches(&loop);
    split_examples(&loop);
    describe_run(&loop);
    loop.dims = loop_allocate((size_t)bundle_describe()->dim_count, sizeof *loop.dims);
    loop_reserve_batch(&loop.examples, loop.micro_batch, loop.dims);
    loop.context = create_context(&loop);
    if (options->checkpoint_path && bundle_os_exists(options->checkpoint_path))
        expect_success(loop.context, bundle_load_checkpoint(loop.context, options->checkpoint_path,
                                                            &loop.extras));
    bundle_os_survive_file_limits();
    if (options->checkpoint_path)
        bundle_os_catch_interrupts(receive_signal);
    run_steps(&loop);
    if (options->result_path)
        expect_success(loop.context,
                       bundle_save_checkpoint(loop.context, options->result_path, &loop.extras));
    bundle_destroy(loop.context);
    loop_close_examples(&loop.examples);
    return 0;
}
