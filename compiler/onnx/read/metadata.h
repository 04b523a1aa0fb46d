#pragma once

#include "compiler/ir/metadata.h"
#include "compiler/onnx/read/model.h"

Metadata read_metadata(const Model *model);
