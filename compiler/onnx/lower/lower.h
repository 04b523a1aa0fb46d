// Lowers ONNX graphs node by node: names become values, and operators build primitives.
#pragma once

#include "compiler/onnx/lower/value.h"
#include "compiler/onnx/read/node.h"

typedef struct Call Call;

typedef struct Scope {
    Model *model;
    const struct Scope *outer; // whose names a subgraph may capture
    const Call *caller;        // whose attributes a function's body may refer to
    Onnx__OperatorSetIdProto **opsets;
    size_t opset_count;
    int depth;
    const struct Body *body; // that is being lowered
    Table values;
} Scope;

// Fails with a list of all the operators that dnnc lacks, wherever in the model they are.
void expect_supported_operators(Model *model);

Scope *model_scope(Model *model);
Scope *scope_within(const Scope *outer);
void define_value(Scope *scope, const char *name, Value *value);
void define_initializers(Scope *scope, const Onnx__GraphProto *graph);
Value *find_value(const Scope *scope, const char *name); // NULL if it is left out

void lower_node(Scope *scope, const Onnx__NodeProto *node);

// The nodes of a graph or a function.
typedef struct Body {
    Onnx__NodeProto **nodes;
    size_t node_count;
    Strings outputs;
    Onnx__ValueInfoProto **declared; // the outputs' types, for the model's own graph only
    const struct Body *whole;        // if these are only some of its nodes
} Body;

Values lower_body(Scope *scope, const Body *body);

// Lowers the nodes into the current region, and returns the graph's outputs.
Values lower_graph_body(Scope *scope, const Onnx__GraphProto *graph);

// Likewise for a graph attribute of `call`, whose inputs are `arguments`. A graph that was passed
// to a function captures names from where it was written.
Values lower_graph_attribute(const Call *call, const char *name, Values arguments);

enum { MAX_NESTING = 64 }; // of subgraphs and function calls
