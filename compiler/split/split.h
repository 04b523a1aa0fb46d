// Cuts an imported graph into parts. Each part is an ordinary graph, which sends and receives
// tensors by calls to the runtime, and goes through the ordinary pipeline for its own target.
//
// Part 0 has all of the model's inputs and outputs. Every part has all of its dimensions.
#pragma once

#include "compiler/ir/machine.h"
#include "compiler/ir/training.h"

enum { MOST_PARTS = 64 };

typedef struct {
    bool targets_opencl;
    int share; // of the work and the memory, against the other parts' shares
} PartOptions;

typedef struct {
    LIST(PartOptions) parts; // none if the model stays whole
    bool uses_processes;     // when dnnc itself runs the bundle
    int64_t micro_batch;     // 0 if a batch goes through the parts at once
} SplitOptions;

typedef struct {
    Graph *graph;
    const char *first_node, *last_node; // of the model
    const char *head_node;              // it also runs the model from here to the end; or NULL
    double work, memory;                // its estimated shares of the whole, from 0 to 1
    Integers states, parameters;        // the positions of its own among the whole graph's
} GraphPart;

// All that one part sends to another, in a run or a training step of the typical sizes.
typedef struct {
    int from, to;
    double bytes, messages;
} Crossing;

typedef struct {
    Graph *whole; // the ports, state and parameters, with a body that only has the parts run
    LIST(GraphPart) parts;
    LIST(Crossing) crossings;

    bool uses_processes;
    int64_t micro_batch;
    Expr *batch;       // the dimension that micro-batches divide, or NULL
    bool cuts_outputs; // they have that dimension first, and nowhere else
} Split;

// The parts of a graph that trains still lack their `training`; see `share_training`.
Split *split_graph(Graph *graph, const SplitOptions *options, const Machine *machine);
