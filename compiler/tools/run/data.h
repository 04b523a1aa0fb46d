// Tensors in files. All of them are literals.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/support/files.h"

bool is_npy(Bytes file);
Tensor *decode_npy(Bytes file);
void write_npy(const char *path, const Tensor *tensor);

// How many consecutive ports, from `first` on, make up one input or output of the model.
int value_width(Ports ports, int first);

// Reads one value, which may be strings, a sequence or an optional, into one tensor for each of its
// ports.
void read_value(const char *path, const Port *ports, int width, Tensor **tensors);
void decode_value(Bytes file, const Port *ports, int width, Tensor **tensors);
void write_value(const char *path, const Port *ports, int width, Tensor *const *tensors);

// The name of the tensor in a .pb file; empty if it has none, or if the file holds something else.
const char *stored_name(const char *path);

// Test data are files named PREFIX_0.pb, PREFIX_1.pb and so on.
const char *numbered_path(const char *folder, const char *prefix, int64_t number);
Integers file_numbers(const char *folder, const char *prefix); // of those that exist

// Reads one such file for each value, and returns how many that is.
int read_numbered_values(const char *folder, const char *prefix, Ports ports, Tensor **tensors);
