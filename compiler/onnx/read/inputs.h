// The inputs that a model declares. An initializer with an input's name is that input's default,
// and dnnc treats it as a constant unless the input is among the model's `fed_inputs`.
#pragma once

#include "compiler/onnx/read/model.h"

typedef struct {
    const char *name;
    const Onnx__ValueInfoProto *declared;
    const Onnx__TensorProto *dense_default;
    const Onnx__SparseTensorProto *sparse_default;
} ModelInput;

typedef LIST(ModelInput) ModelInputs;

// In the model's order, each name once.
ModelInputs model_inputs(const Model *model);

bool has_default(ModelInput input);
bool keeps_default(const Model *model, ModelInput input);
Tensor *read_default(Model *model, ModelInput input); // a literal

// The input of that name, or NULL.
const ModelInput *input_named(ModelInputs inputs, const char *name);

// For a message: the first few names of the inputs that have a default, or of those that have none.
const char *list_inputs(ModelInputs inputs, bool with_default);
