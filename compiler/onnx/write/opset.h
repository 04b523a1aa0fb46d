// Brings a model to a later version of ONNX's own operator set.
#pragma once

#include "compiler/onnx/write/edit.h"

enum { OLDEST_RAISED_OPSET = 11, NEWEST_RAISED_OPSET = 21 };

// Fails if the model is older than that.
void expect_raisable(const Onnx__ModelProto *proto);

// Changes `proto` and its main graph, but no other message that they share with the original.
void raise_opset(Edit *edit, Onnx__ModelProto *proto, int least);
