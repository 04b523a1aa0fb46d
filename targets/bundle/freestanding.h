// The parts of a bundle that --freestanding changes.
#pragma once

#include "targets/bundle/bundle.h"

// Fails unless every input dimension has a bound.
void expect_bounded_dims(const Graph *graph);

// NAME_CONTEXT_BYTES, from the bytes that a context needs besides its pool.
void define_static_context_bytes(Text *text, const Bundle *bundle, int64_t bytes);

// The ONNX nodes behind a step, in few bytes of flash. The source's comments name them all.
const char *brief_origins(Strings origins);

// NAME_data.c
const char *print_freestanding_data(const Bundle *bundle);
