// What a node of the model says, before any of it is lowered.
#pragma once

#include "compiler/onnx/read/model.h"

// The standard domain, which has two spellings, is empty.
const char *standard_domain(const char *domain);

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
