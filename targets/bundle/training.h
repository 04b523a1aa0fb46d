// What a bundle that trains has besides the usual files and tables.
#pragma once

#include "compiler/ir/training.h"
#include "targets/bundle/bundle.h"

// NULL for an ordinary bundle.
const Training *training_of(const Bundle *bundle);

// The tables that NAME.c ends with. `labels` is the initialiser of their port, or NULL.
void print_training_tables(Text *text, const Bundle *bundle, const char *labels);
