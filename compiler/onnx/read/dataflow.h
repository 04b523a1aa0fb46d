// Which nodes of a model's own graph make and read which values.
#pragma once

#include "compiler/onnx/read/model.h"

// One definition of a name. A later one hides it, as in lowering.
typedef struct {
    const char *name;
    int producer;    // the node's position; -1 for an input or an initializer
    int last_reader; // past the last node for an output; -1 if nothing reads it
    bool varies;     // it depends on an input
} Definition;

typedef LIST(Definition *) Definitions;

typedef struct {
    int node_count;
    Definitions made;    // by nodes, in order
    Definitions *reads;  // for each node, with what its subgraphs capture
    Definitions outputs; // of the model
} Dataflow;

// These change the graph's own list, and doing so again changes nothing. The first calls the
// second.
void put_nodes_in_order(const Onnx__GraphProto *graph);
void delay_divided_sizes(const Onnx__GraphProto *graph);

Dataflow trace_dataflow(const Model *model);

// The set of the outputs with these names, and of every definition that they depend on.
Table definitions_behind(const Dataflow *flow, Strings outputs);

// What varies, is made by the nodes up to `last`, and is needed after it.
Definitions live_after(const Dataflow *flow, int last);
