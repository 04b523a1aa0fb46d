// Tensors of strings, as the tools read, write, print and compare them.
#pragma once

#include "compiler/onnx/read/model.h"
#include "compiler/tools/run/compare.h"

// To and from the literals that a bundle's two ports take.
void fill_string_ports(StringArray strings, Tensor **tensors);
StringArray strings_in_ports(Tensor *const *tensors);

const char *summarize_strings(const char *name, StringArray strings);
Verdict compare_strings(StringArray actual, StringArray expected);

// The positions of strings among a port's labels; -1 for one that is none of them.
Tensor *label_indices(StringArray strings, Strings labels);

// Of the types U and S.
StringArray decode_npy_strings(Bytes file);
void write_npy_strings(const char *path, StringArray strings);

// Lines, CSV, TSV or JSON, as the path's extension says, in a shape that suits `declared`.
bool is_text_path(const char *path);
StringArray decode_text_file(const char *path, Bytes file, Dims declared);
