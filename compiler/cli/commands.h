// dnnc's commands. Each returns if it succeeds, and fails otherwise.
#pragma once

#include "compiler/cli/options.h"

void command_compile(const Options *options);
void command_weights(const Options *options);
void command_run(const Options *options);
void command_verify(const Options *options);
void command_bench(const Options *options);
void command_train(const Options *options);
void command_merge(const Options *options);
void command_quantize(const Options *options);
void command_tune(const Options *options);
void command_devices(const Options *options);
void command_inspect(const Options *options);
void command_operators(const Options *options);
void command_print(const Options *options);
