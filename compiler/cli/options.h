// The command line.
#pragma once

#include "pipeline.h"

typedef enum {
    COMMAND_COMPILE,
    COMMAND_RUN,
    COMMAND_VERIFY,
    COMMAND_BENCH,
    COMMAND_OPERATORS,
    COMMAND_HELP,
    COMMAND_VERSION
} Command;

typedef struct {
    Command command;
    const char *path; // of the model or the case
    CompileOptions compile;
    const char *output_folder;

    const char *data_folder;
    Strings input_files;  // NAME=FILE
    Strings driver_flags; // passed on to the bench driver

    const char *save_folder;
    bool saves_protobuf;

    bool compares_elements; // with `rtol` and `atol`, instead of the whole-model measure
    double rtol, atol;
} Options;

Options parse_options(char **arguments);
const char *help_text(void);
