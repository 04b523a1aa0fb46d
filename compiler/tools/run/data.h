// Tensors in files. All of them are literals.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/support/files.h"

bool is_npy(Bytes file);
Tensor *decode_npy(Bytes file);
void write_npy(const char *path, const Tensor *tensor);

// How many consecutive ports, from `first` on, make up one input or output of the model.
int value_width(Ports ports, int first);

// Reads one value, which may be a sequence or an optional, into one tensor for each of its ports.
void read_value(const char *path, const Port *ports, int width, Tensor **tensors);
void decode_value(Bytes file, const Port *ports, int width, Tensor **tensors);
void write_value(const char *path, const Port *ports, int width, Tensor *const *tensors);

// Reads PREFIX_0.pb, PREFIX_1.pb and so on from a folder, for those of the values that `tensors`
// does not hold yet.
void read_numbered_values(const char *folder, const char *prefix, Ports ports, Tensor **tensors);
