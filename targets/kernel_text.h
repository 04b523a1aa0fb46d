// A kernel's source: a function for each of its stages, if it has several, and then its own.
#pragma once

#include "targets/target.h"

// Leaves gaps for the kernel's names, so that kernels which do the same have the same text.
const char *print_unnamed_kernel(const Target *target, const Dialect *dialect,
                                 const Kernel *kernel);

// Fills the gaps. `head` stands before the kernel's parameters, and `tag` starts its stages' names.
const char *name_kernel(const char *text, const char *head, const char *tag);
