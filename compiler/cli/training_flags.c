#include "compiler/cli/training_flags.h"

#include "runtime/training/bundle_shards.h"

#include <inttypes.h>
#include <string.h>

void set_loss(Options *options, const Flag *flag, const char *value) {
    const char *colon = strchr(value, ':');
    const char *kind = colon ? format("%.*s", (int)(colon - value), value) : value;
    options->compile.training.loss = LOSS_CROSS_ENTROPY + parse_choice(flag, kind);
    options->compile.training.output = colon ? colon + 1 : NULL;
}

void set_lora_rank(Options *options, const Flag *flag, const char *value) {
    enum { HIGHEST_RANK = 4096 };
    options->compile.training.lora_rank = (int)parse_count(flag, value, 1, HIGHEST_RANK);
}

void set_class_axis(Options *options, const Flag *flag, const char *value) {
    int *axis = NEW(int);
    *axis = (int)parse_count(flag, value, -MAX_RANK, MAX_RANK - 1);
    options->compile.training.class_axis = axis;
}

void set_setting(Options *options, const Flag *flag, const char *value) {
    double *number = NEW(double);
    *number = parse_number(flag, value, NULL);
    *(const double **)((char *)options + flag->field) = number;
}

static int64_t passed_count(Options *options, const Flag *flag, const char *value, int64_t least,
                            int64_t most) {
    int64_t count = parse_count(flag, value, least, most);
    pass_to_driver(options, flag, format("%" PRId64, count));
    return count;
}

void set_batch(Options *options, const Flag *flag, const char *value) {
    *(int64_t *)((char *)options + flag->field) =
        passed_count(options, flag, value, 1, MAX_EXTENT - 1);
}

void set_validation(Options *options, const Flag *flag, const char *value) {
    options->train.batching.validation = parse_number(flag, value, NULL);
    if (options->train.batching.validation >= 1)
        bad_usage("%s needs a fraction that is less than 1, such as 0.1", flag->name);
    pass_to_driver(options, flag, value);
}

void set_length(Options *options, const Flag *flag, const char *value) {
    passed_count(options, flag, value, 1, INT32_MAX);
    set_switch(options, flag, value);
}

void pass_count(Options *options, const Flag *flag, const char *value) {
    passed_count(options, flag, value, same_text(flag->name, "--checkpoint-every"),
                 same_text(flag->name, "--seed") ? INT64_MAX : INT32_MAX);
}

void set_shards(Options *options, const Flag *flag, const char *value) {
    options->train.batching.shards = passed_count(options, flag, value, 1, BUNDLE_MOST_SHARDS);
}

void set_sync(Options *options, const Flag *flag, const char *value) {
    static const char average[] = "average:";
    bool averages = starts_with(value, average);
    if (averages)
        parse_count(&(Flag){"--sync average:K"}, value + strlen(average), 1, INT32_MAX);
    else if (!same_text(value, "step") && !same_text(value, "server"))
        bad_usage("%s needs step, server, or average:K with a number of steps as K, not '%s'",
                  flag->name, value);
    options->train.sync = averages                   ? SYNC_AVERAGE
                          : same_text(value, "step") ? SYNC_STEP
                                                     : SYNC_SERVER;
    pass_to_driver(options, flag, value);
}

void pass_stall_limit(Options *options, const Flag *flag, const char *value) {
    if (parse_number(flag, value, NULL) == 0)
        bad_usage("%s needs more than 0 seconds", flag->name);
    pass_to_driver(options, flag, value);
}

void set_processes(Options *options, const Flag *flag, const char *value) {
    options->train.processes = (int)passed_count(options, flag, value, 1, BUNDLE_MOST_SHARDS);
}

void set_bench_batch(Options *options, const Flag *flag, const char *value) {
    options->train.batching.batch = parse_count(flag, value, 1, MAX_EXTENT - 1);
}

void check_learning_options(const CompileOptions *options) {
    const TrainingOptions *it = &options->training;
    if (!it->loss &&
        (it->optimizer || it->only.count || it->frozen.count || it->lora_rank || it->class_axis ||
         it->learning_rate || it->momentum || it->weight_decay || it->clip))
        bad_usage("the options of training need --loss, which is one of: %s",
                  join(loss_names(), ", "));
    if (it->class_axis && it->loss != LOSS_CROSS_ENTROPY)
        bad_usage("--class-axis applies only to --loss cross-entropy");
    if (it->momentum && *it->momentum >= 1 && it->optimizer != OPTIMIZER_SGD)
        bad_usage("for Adam, --momentum is the first beta, which must be less than 1");
    if (it->loss && (options->state_pairs.count || options->pairs_caches))
        bad_usage("a model that trains cannot keep state; drop --state and --kv-cache");
    if (it->loss && options->halves_activations)
        bad_usage("--fp16 would round small gradients to zero; --weight-type narrows the frozen "
                  "weights alone");
}
