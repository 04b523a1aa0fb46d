// A node says nothing that dnnc silently drops: what no builder understands is refused by name.
//
// An operator that has a signature is held to it before it is built. For any other, and for a call
// of a function, dnnc notes what the builder reads, and afterwards refuses the rest.
#pragma once

#include "compiler/onnx/lower/operator.h"

// The version of the node's domain. It is refused if dnnc does not know it yet.
int opset_of(const Scope *scope, const Onnx__NodeProto *node);

void expect_well_formed(const Call *call); // before the builder runs
void expect_all_read(const Call *call);    // after it

void note_attribute_read(const Call *call, const Onnx__AttributeProto *attribute);
void note_input_read(const Call *call, int position);
