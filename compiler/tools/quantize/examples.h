// The user's examples, and the programs that run on them.
#pragma once

#include "compiler/tools/run/preparation.h"
#include "compiler/tools/run/runner.h"

typedef struct {
    int64_t first, count;
} Stretch;

typedef struct {
    CompileOptions options; // with the sizes of the examples
    Strings driver_flags;
    Table arrays; // by the input's name: a literal that lies in the mapped file
    int64_t batch, least_batch;
    Stretch calibrating, held_out;
    Stretch ranking; // the few that are run once for each layer
} Examples;

// The last `validation` of them are held out.
Examples open_examples(Model *model, CompileOptions options, const RunOptions *run,
                       double validation);

typedef struct {
    const Examples *examples;
    Runner runner;
    Ports outputs;
    int64_t layer; // the value of LAYER_INPUT, if the model has that
} ExampleProgram;

#define LAYER_INPUT "dnnc:layer"

ExampleProgram build_for_examples(const Examples *examples, Model *model);

// One tensor for each output.
Tensor **run_batch(const ExampleProgram *program, Stretch batch);

// NULL if the program has no such tensor among its outputs.
const Tensor *output_named(const ExampleProgram *program, Tensor *const *outputs, const char *name);

// Each call has a session of its own, so that memory does not grow with the number of examples.
void for_each_batch(const Examples *examples, Stretch stretch, const char *doing,
                    void (*visit)(Stretch batch, void *context), void *context);
