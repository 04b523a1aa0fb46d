// What a user can do about an operator that dnnc lacks.
#pragma once

#include "compiler/onnx/read/model.h"

const char *advice_for_missing(const Model *model, const Onnx__NodeProto *node);
