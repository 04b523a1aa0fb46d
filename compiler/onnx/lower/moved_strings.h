// An operator that only moves elements needs no code for strings: its builder is given their spans.
#pragma once

#include "compiler/onnx/lower/operator.h"

// Runs the builder of the call's row, and sets the outputs.
void build_call(Call *call);
