// Builds an excerpt of a model twice, as asked and with -O0, and compares what the builds give.
// Each probe has a session of its own, so that a long search needs no more memory than a short one.
#pragma once

#include "compiler/tools/run/compare.h"
#include "compiler/tools/run/preparation.h"

typedef struct {
    const char *input, *output;
    Integers empty_shape; // of the input in a new context
} StatePair;

// The run in which the two builds of the whole model differ.
typedef struct {
    CompileOptions tested;
    CompileOptions reference; // of the -O0 build
    InputFiles files;
    Strings driver_flags;
    Tolerance tolerance;
    Strings strict; // the model's own outputs, whose integers must match exactly
    LIST(StatePair) states;
} Experiment;

typedef enum { PROBE_AGREES, PROBE_DIFFERS, PROBE_FAILED } Outcome;

typedef struct {
    Outcome outcome;
    int wrong;        // the position of the first judged value that differs
    const char *text; // how it differs, or why the probe failed
} Finding;

Finding probe(const Experiment *experiment, const Model *excerpt, Strings judged);

// What is learnt about a node when its inputs are outputs too.
typedef struct {
    Finding finding;         // about its inputs, and then its output
    const char *worst_input; // of those that differ within the tolerance; NULL if all are exact
    bool only_magnifies;     // from this build's inputs, -O0 gives this build's output
} Diagnosis;

// `judged` lists the inputs of the node at `position`, and then its output.
Diagnosis diagnose(const Experiment *experiment, const Model *excerpt, int position,
                   Strings judged);

// The value of the excerpt's one output, a bool.
bool probe_condition(const Experiment *experiment, const Model *excerpt);
