// The text of --help, and the pieces of it that the man page shares.
#pragma once

#include "compiler/cli/flags.h"

typedef LIST(const Flag *) Flags;

// Flags that stand under one heading.
typedef struct {
    const char *title;
    Flags flags;
} Section;

typedef LIST(Section) Sections;

// The flags of one command, or of all if it is NULL: those of groups first.
Sections sections_of(const Command *command);

const char *command_title(const Command *command); // "dnnc run"
const char *usage_of(const Command *command);      // "dnnc run MODEL.onnx"

Strings examples_of(const Command *command);

// The help of the command that writes a bundle is dnnc's own, and lists every command.
void print_help(const Command *command);
