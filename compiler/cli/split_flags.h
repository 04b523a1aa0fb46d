// The flags that cut a model into parts.
#pragma once

#include "compiler/cli/flags.h"

void set_split(Options *options, const Flag *flag, const char *value);
void set_split_micro_batch(Options *options, const Flag *flag, const char *value);
void check_split_options(const Options *options);
