// A step, put together from the actions of the run function.
//
// The backward pass overwrites only the gradients, which mean nothing between calls. The host then
// reads the loss and the norm, and only if both are finite does anything that lasts get written.
#include "runtime/core/bundle_runtime.h"

#include "runtime/core/bundle_libc.h"

_Static_assert(sizeof(bundle_trainer) <= TRAINER_BYTES, "the header promises less");

const bundle_training_info *bundle_describe_training(void) {
    return &bundle_compiled_training.info;
}

static bool is_finite(double x) {
    return x * 0 == 0;
}

bundle_settings bundle_get_settings(const bundle_context *context) {
    return context ? context->trainer.settings : bundle_compiled_training.defaults;
}

static bool is_below(double x, double limit) {
    return x >= 0 && x < limit;
}

bundle_status bundle_set_settings(bundle_context *context, const bundle_settings *settings) {
    const double large = 1e38;
    if (!context)
        return BUNDLE_ERROR_ARGUMENT;
    if (!settings || settings->size < sizeof *settings)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT,
                        "settings must start from those of the context");
    const bool is_adam = bundle_compiled_training.info.moment_count == 2;
    if (!is_below(settings->momentum, is_adam ? 1 : large) ||
        !is_below(settings->second_momentum, 1))
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT,
                        "a momentum must be at least 0, and for Adam less than 1");
    if (!is_below(settings->learning_rate, large) || !is_below(settings->weight_decay, large) ||
        !is_below(settings->clip, large) || settings->warmup_steps < 0 ||
        settings->cosine_steps < 0)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT,
                        "the learning rate, the weight decay, the clip and the numbers of steps "
                        "must be finite and not negative");
    if (!is_below(settings->epsilon, large) || settings->epsilon < 1 / large)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "epsilon must be finite and more than 0");
    context->trainer.settings = *settings;
    context->trainer.settings.size = sizeof *settings;
    return BUNDLE_OK;
}

// ---- Random numbers

// The output of the generator SplitMix64 at `position`, when it starts from `key`.
static uint64_t random_word(uint64_t key, int64_t position) {
    uint64_t x = key + ((uint64_t)position + 1) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

enum { STREAM_OF_DROPOUT, STREAM_OF_ORDER };

void bundle_shuffle(int64_t *items, int64_t count, uint64_t seed, int64_t epoch) {
    const uint64_t key = random_word(random_word(seed, STREAM_OF_ORDER), epoch);
    for (int64_t i = count - 1; items && i > 0; i--) {
        const int64_t other = (int64_t)(random_word(key, i) % (uint64_t)(i + 1));
        const int64_t item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}

// ---- Actions

// The run function uploads every port, so those that an action does not take are empty.
bundle_status bundle_act(bundle_context *run, int action, const bundle_tensor *given) {
    const bundle_info *info = &bundle_compiled.info;
    const bundle_port *labels = bundle_compiled_training.info.labels;
    const int count = !given ? 0 : info->input_count + (labels && action != ACTION_RUN);
    bundle_tensor ports[info->input_count + 1];
    for (int dim = 0; dim < info->dim_count; dim++)
        run->dims[dim] = -1;
    for (int i = 0; i <= info->input_count; i++) {
        ports[i] = i < count ? given[i] : (bundle_tensor){.type = BUNDLE_FLOAT32, .rank = 1};
        if (i < count)
            TRY(bundle_bind_input(run, i < info->input_count ? &info->inputs[i] : labels,
                                  &ports[i]));
    }
    for (int dim = 0; dim < info->dim_count; dim++)
        run->dims[dim] = run->dims[dim] < 0 ? info->dims[dim].min : run->dims[dim];
    run->trainer.action = action;
    return bundle_execute(run, ports);
}

bundle_status bundle_begin_call(bundle_context *run, bool has_arguments) {
    if (!run)
        return BUNDLE_ERROR_ARGUMENT;
    run->message[0] = '\0';
    run->launch_count = 0;
    run->pool_bytes_wanted = 0;
    return has_arguments ? BUNDLE_OK : FAIL_RUN(run, BUNDLE_ERROR_ARGUMENT, "the batch is NULL");
}

static bool takes_nothing(void) {
    return !bundle_compiled.info.input_count && !bundle_compiled_training.info.labels;
}

typedef struct {
    float value, padding[RESULT_BYTES / sizeof(float) - 1];
} ResultLine;

static bundle_status read_results(bundle_context *run, ResultLine *lines) {
    return bundle_read(run, run->slots[SLOT_RESULTS], (int64_t)RESULT_COUNT * RESULT_BYTES, lines);
}

// A scalar input serves the whole batch.
static int64_t examples_in(const bundle_tensor *batch) {
    for (int i = 0; i < bundle_compiled.info.input_count; i++)
        if (batch[i].rank)
            return batch[i].shape[0];
    return 1;
}

// Runs an action that computes the loss, and adds its batch to `sums`.
static bundle_status add_batch(bundle_context *run, int action, const bundle_tensor *batch,
                               bundle_progress *sums) {
    ResultLine lines[RESULT_COUNT];
    TRY(bundle_act(run, action, batch));
    TRY(read_results(run, lines));
    sums->examples += examples_in(batch);
    sums->terms += (int64_t)lines[RESULT_TERMS].value;
    sums->correct += (int64_t)lines[RESULT_CORRECT].value;
    sums->loss += lines[RESULT_LOSS].value;
    return BUNDLE_OK;
}

static void report_sums(bundle_result *result, const bundle_progress *sums, double norm,
                        double rate) {
    if (result)
        *result = (bundle_result){sums->terms ? sums->loss / (double)sums->terms : NAN, sums->terms,
                                  sums->correct, norm, rate};
}

static bundle_status copy_elements(bundle_context *run, int to, int from, int64_t first,
                                   int64_t stop) {
    const int64_t size = sizeof(float);
    return bundle_copy(run, run->slots[to] + first * size, run->slots[from] + first * size,
                       (stop - first) * size);
}

static bundle_status copy_statistics(bundle_context *run, int to, int from) {
    return copy_elements(run, to, from, bundle_compiled_training.learned_count,
                         bundle_compiled_training.total_count);
}

bundle_status bundle_backward(bundle_context *run, const bundle_tensor *batch,
                              int64_t first_example, int statistics, bundle_progress *sums) {
    bundle_trainer *trainer = &run->trainer;
    trainer->first_example = first_example;
    trainer->random_key = random_word(random_word(trainer->settings.seed, STREAM_OF_DROPOUT),
                                      trainer->progress.steps);
    if (statistics != SLOT_GRADIENTS)
        TRY(copy_statistics(run, SLOT_GRADIENTS, statistics));
    TRY(add_batch(run, ACTION_BACKWARD, batch, sums));
    return is_finite(sums->loss) ? BUNDLE_OK
                                 : FAIL_RUN(run, BUNDLE_ERROR_NOT_FINITE, "the loss is not finite");
}

static bundle_status expect_no_shards(bundle_context *run) {
    return run->trainer.exchange ? FAIL_RUN(run, BUNDLE_ERROR_ARGUMENT,
                                            "a context with shards takes its steps in shards")
                                 : BUNDLE_OK;
}

static bundle_status compute_gradients(bundle_context *run, const bundle_tensor *batch,
                                       bundle_progress *sums) {
    TRY(expect_no_shards(run));
    return bundle_backward(run, batch, run->trainer.progress.examples,
                           run->trainer.has_sums ? SLOT_SUMS : SLOT_VALUES, sums);
}

static bundle_status measure_gradients(bundle_context *run, int64_t terms, double *norm,
                                       double *statistics_size) {
    ResultLine lines[RESULT_COUNT];
    run->trainer.scale = terms ? (float)(1 / (double)terms) : 1;
    TRY(bundle_act(run, ACTION_MEASURE, NULL));
    TRY(read_results(run, lines));
    *norm = sqrt((double)lines[RESULT_SQUARES].value);
    *statistics_size = lines[RESULT_LARGEST].value;
    return BUNDLE_OK;
}

static bundle_status expect_finite(bundle_context *run, double norm, double statistics_size) {
    if (!is_finite(norm))
        return FAIL_RUN(run, BUNDLE_ERROR_NOT_FINITE, "the gradient is not finite");
    return is_finite(statistics_size)
               ? BUNDLE_OK
               : FAIL_RUN(run, BUNDLE_ERROR_NOT_FINITE, "a running statistic is not finite");
}

// ---- The update

static double scheduled_rate(const bundle_settings *settings, int64_t step) {
    const double pi = 3.14159265358979323846;
    const int64_t warmup = settings->warmup_steps;
    if (step < warmup)
        return settings->learning_rate * (double)(step + 1) / (double)warmup;
    if (!settings->cosine_steps)
        return settings->learning_rate;
    if (step >= settings->cosine_steps)
        return 0;
    const double angle = pi * (double)(step - warmup) / (double)(settings->cosine_steps - warmup);
    return settings->learning_rate * (1 + cos(angle)) / 2;
}

// What a moving average that started from zero has to be divided by, after so many steps.
static double bias_correction(double momentum, int64_t steps) {
    double power = 1;
    for (; steps; steps /= 2, momentum *= momentum)
        power *= steps % 2 ? momentum : 1;
    return 1 - power;
}

static void set_coefficients(bundle_trainer *trainer, int64_t terms, double norm, double rate) {
    const bundle_settings *settings = &trainer->settings;
    const bool is_adam = bundle_compiled_training.info.moment_count == 2;
    const bool decouples = bundle_compiled_training.decouples_decay;
    const int64_t steps = trainer->progress.steps + 1;
    const double clipped = settings->clip / (norm + 1e-6);
    trainer->scale = (float)((settings->clip > 0 && clipped < 1 ? clipped : 1) / (double)terms);
    trainer->decay = decouples ? 0 : (float)settings->weight_decay;
    trainer->shrinkage = decouples ? (float)(1 - rate * settings->weight_decay) : 1;
    trainer->rate = (float)(is_adam ? rate / bias_correction(settings->momentum, steps) : rate);
    trainer->epsilon = (float)settings->epsilon;
    trainer->momentum = (float)settings->momentum;
    trainer->gradient_share = is_adam ? (float)(1 - settings->momentum) : 1;
    trainer->second_momentum = (float)settings->second_momentum;
    trainer->square_share = (float)(1 - settings->second_momentum);
    trainer->second_correction =
        (float)(1 / sqrt(bias_correction(settings->second_momentum, steps)));
}

bundle_status bundle_prepare_update(bundle_context *run, const bundle_progress *sums, double norm,
                                    double statistics_size, bundle_result *result) {
    bundle_trainer *trainer = &run->trainer;
    if (!sums->terms)
        return FAIL_RUN(run, BUNDLE_ERROR_NOT_FINITE, "no label counts, so the loss has no mean");
    TRY(expect_finite(run, norm, statistics_size));
    const double rate = scheduled_rate(&trainer->settings, trainer->progress.steps);
    set_coefficients(trainer, sums->terms, norm, rate);
    report_sums(result, sums, norm, rate);
    return BUNDLE_OK;
}

static void shift_slots(int64_t *slots, int64_t parameters, int64_t moments) {
    const int64_t size = sizeof(float);
    slots[SLOT_VALUES] += parameters * size;
    slots[SLOT_GRADIENTS] += parameters * size;
    slots[SLOT_FIRST_MOMENTS] += moments * size;
    slots[SLOT_SECOND_MOMENTS] += moments * size;
}

bundle_status bundle_update(bundle_context *run, int64_t first, int64_t stop,
                            int64_t first_moment) {
    run->trainer.updated_lines = (stop - first) / (int64_t)(RESULT_BYTES / sizeof(float));
    shift_slots(run->slots, first, first_moment);
    const bundle_status status = bundle_act(run, ACTION_UPDATE, NULL);
    shift_slots(run->slots, -first, -first_moment);
    return status;
}

static bundle_status update(bundle_context *run, const bundle_progress *sums,
                            bundle_result *result) {
    double norm = 0;
    double statistics_size = 0;
    TRY(measure_gradients(run, sums->terms, &norm, &statistics_size));
    TRY(bundle_prepare_update(run, sums, norm, statistics_size, result));
    TRY(copy_statistics(run, SLOT_VALUES, SLOT_GRADIENTS));
    TRY(bundle_update(run, 0, bundle_compiled_training.learned_count, 0));
    run->trainer.progress.steps++;
    bundle_discard_gradients(run);
    return BUNDLE_OK;
}

// ---- The interface

bundle_status bundle_train_step_tensors(bundle_context *context, const bundle_tensor *batch,
                                        bundle_result *result) {
    TRY(bundle_begin_call(context, batch || takes_nothing()));
    bundle_progress sums = context->trainer.progress;
    TRY(compute_gradients(context, batch, &sums));
    if (context->trainer.has_sums)
        TRY(bundle_act(context, ACTION_ADD_SUMS, NULL));
    return update(context, &sums, result);
}

bundle_status bundle_accumulate_tensors(bundle_context *context, const bundle_tensor *batch,
                                        bundle_result *result) {
    TRY(bundle_begin_call(context, batch || takes_nothing()));
    bundle_trainer *trainer = &context->trainer;
    bundle_progress own = {0};
    double norm = 0;
    double statistics_size = 0;
    TRY(compute_gradients(context, batch, &own));
    TRY(measure_gradients(context, own.terms, &norm, &statistics_size));
    TRY(expect_finite(context, norm, statistics_size));
    const int64_t first_copied = trainer->has_sums ? bundle_compiled_training.learned_count : 0;
    if (trainer->has_sums)
        TRY(bundle_act(context, ACTION_ADD_TO_SUMS, NULL));
    TRY(copy_elements(context, SLOT_SUMS, SLOT_GRADIENTS, first_copied,
                      bundle_compiled_training.total_count));
    trainer->has_sums = true;
    trainer->progress.examples += own.examples;
    trainer->progress.terms += own.terms;
    trainer->progress.correct += own.correct;
    trainer->progress.loss += own.loss;
    report_sums(result, &own, norm, 0);
    return BUNDLE_OK;
}

bundle_status bundle_evaluate_tensors(bundle_context *context, const bundle_tensor *batch,
                                      bundle_result *result) {
    TRY(bundle_begin_call(context, batch || takes_nothing()));
    bundle_progress sums = {0};
    TRY(add_batch(context, ACTION_EVALUATE, batch, &sums));
    report_sums(result, &sums, 0, 0);
    return BUNDLE_OK;
}

bundle_status bundle_apply_gradients(bundle_context *context, bundle_result *result) {
    TRY(bundle_begin_call(context, true));
    TRY(expect_no_shards(context));
    const bundle_progress sums = context->trainer.progress;
    if (!context->trainer.has_sums)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "no gradient has been accumulated");
    TRY(copy_elements(context, SLOT_GRADIENTS, SLOT_SUMS, 0, bundle_compiled_training.total_count));
    return update(context, &sums, result);
}

void bundle_discard_gradients(bundle_context *context) {
    if (!context)
        return;
    context->trainer.has_sums = false;
    context->trainer.progress = (bundle_progress){.steps = context->trainer.progress.steps};
}

bundle_progress bundle_get_progress(const bundle_context *context) {
    return context ? context->trainer.progress : (bundle_progress){0};
}

bundle_status bundle_set_progress(bundle_context *context, const bundle_progress *progress) {
    const int64_t most = (int64_t)1 << 62;
    if (!context)
        return BUNDLE_ERROR_ARGUMENT;
    if (!progress || progress->steps < 0 || progress->steps > most || progress->examples < 0 ||
        progress->examples > INT32_MAX || progress->terms < 0 || progress->terms > most ||
        progress->correct < 0 || progress->correct > most || !is_finite(progress->loss))
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT,
                        "the progress needs counts that are not negative, and a finite loss");
    context->trainer.progress = *progress;
    return BUNDLE_OK;
}
