// Models made from the start of another, to find where two builds part. An excerpt keeps all the
// inputs, and shares the original's messages. It may define a name twice, which ONNX forbids and
// lowering allows.
#pragma once

#include "compiler/onnx/read/model.h"

// The nodes up to `last`, with these values as outputs.
Model *cut_after(const Model *model, int last, Strings outputs);

// Which of the functions below can open a node.
typedef enum { INSIDE_NOTHING, INSIDE_FUNCTION, INSIDE_BRANCHES, INSIDE_TRIPS } Inside;
Inside inside_of(const Model *model, int position);

// The other excerpts end at the node at `position`.

// The node reads `values` from new inputs, which follow the model's own, and gives `output`.
Model *feed_node(const Model *model, int position, Tensors values, const char *output);

// The body of a function, or one branch of an If, stands in the node's place. A function that
// takes attributes gives NULL.
Model *open_function(const Model *model, int position);
Model *open_branch(const Model *model, int position, bool condition);

// A Loop stops after at most `trips`, and all its results are outputs.
Model *limit_trips(const Model *model, int position, int64_t trips);

// A Loop stops before trip number `trip`, and its body follows it once.
Model *open_trip(const Model *model, int position, int64_t trip);

// Whether the node is one that an excerpt added or changed, to bind a name.
bool is_added_node(const Onnx__NodeProto *node);

Strings output_names(const Model *model);

// With the tensor's type and its static shape.
Onnx__ValueInfoProto *declare_value(const char *name, const Tensor *like);
