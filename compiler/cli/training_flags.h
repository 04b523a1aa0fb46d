// What the flags of training do, where the common functions of flags.h do not serve.
#pragma once

#include "compiler/cli/flags.h"

void set_loss(Options *options, const Flag *flag, const char *value);
void set_lora_rank(Options *options, const Flag *flag, const char *value);
void set_class_axis(Options *options, const Flag *flag, const char *value);

// A number that stays NULL unless it is given.
#define SETTING(member) set_setting, FIELD(compile.training.member, const double *)
void set_setting(Options *options, const Flag *flag, const char *value);

// These also pass the value on to the training loop.
void set_batch(Options *options, const Flag *flag, const char *value);
void set_validation(Options *options, const Flag *flag, const char *value);
void set_length(Options *options, const Flag *flag, const char *value);
void pass_count(Options *options, const Flag *flag, const char *value);
void set_shards(Options *options, const Flag *flag, const char *value);
void set_sync(Options *options, const Flag *flag, const char *value);
void pass_stall_limit(Options *options, const Flag *flag, const char *value);
void set_processes(Options *options, const Flag *flag, const char *value);
void set_bench_batch(Options *options, const Flag *flag, const char *value);

// Refuses flags that contradict --loss, or need it.
void check_learning_options(const CompileOptions *options);
