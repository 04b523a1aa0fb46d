// Decides which file holds which of a model's inputs.
#pragma once

#include "compiler/onnx/read/inputs.h"

typedef struct {
    const char *input, *path;
} InputFile;

typedef LIST(InputFile) InputFiles;

// `named` holds the values of -i, which prevail over the input_N.pb files in `folder`. If there is
// a folder, every input without a default must get a file. A file that no input takes is refused.
InputFiles find_input_files(const Model *model, Strings named, const char *folder);

// NULL if the input has no file.
const char *path_of_input(InputFiles files, const char *input);
