// Reads the command line against the tables of options.c.
#pragma once

#include "compiler/cli/flags.h"

typedef struct {
    const Command *command;
    Options options;
    bool wants_help, wants_version;
} Request;

// The command that the arguments start with, or else the one that writes a bundle.
const Command *command_of(char **arguments);

Request parse_arguments(char **arguments);
