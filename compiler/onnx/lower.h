// Lowers ONNX graphs node by node: names become values, and operators build primitives.
#pragma once

#include "onnx/model.h"
#include "onnx/value.h"

typedef struct Call Call;

typedef struct Scope {
    Model *model;
    const struct Scope *outer; // whose names a subgraph may capture
    const Call *caller;        // whose attributes a function's body may refer to
    Onnx__OperatorSetIdProto **opsets;
    size_t opset_count;
    int depth;
    Table values;
} Scope;

// Fails with a list of all the operators that dnnc lacks, wherever in the model they are.
void expect_supported_operators(Model *model);

// The function of the model that a node calls, or NULL.
const Onnx__FunctionProto *find_function(const Model *model, const Onnx__NodeProto *node);

// The graph that an attribute holds. It is decoded once.
const Onnx__GraphProto *read_subgraph(const Onnx__AttributeProto *attribute);

// The operator's name with its domain, unless that is the standard one.
const char *qualified_name(const Onnx__NodeProto *node);

// "Conv 'name'", as messages and a primitive's origins give it.
const char *describe_node(const Onnx__NodeProto *node);

// The names that a node reads, with all that its subgraphs may capture.
void append_reads(const Onnx__NodeProto *node, Strings *names);

Scope *model_scope(Model *model);
Scope *scope_within(const Scope *outer);
void define_value(Scope *scope, const char *name, Value *value);
void define_initializers(Scope *scope, const Onnx__GraphProto *graph);
Value *find_value(const Scope *scope, const char *name); // NULL if it is left out

void lower_node(Scope *scope, const Onnx__NodeProto *node);

// The nodes of a graph or a function.
typedef struct {
    Onnx__NodeProto **nodes;
    size_t node_count;
    Strings outputs;
    Onnx__ValueInfoProto **declared; // the outputs' types, for the model's own graph only
} Body;

Values lower_body(Scope *scope, const Body *body);

// Lowers the nodes into the current region, and returns the graph's outputs.
Values lower_graph_body(Scope *scope, const Onnx__GraphProto *graph);

// Likewise for a graph attribute of `call`, whose inputs are `arguments`. A graph that was passed
// to a function captures names from where it was written.
Values lower_graph_attribute(const Call *call, const char *name, Values arguments);

enum { MAX_NESTING = 64 }; // of subgraphs and function calls
