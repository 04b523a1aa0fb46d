// The kernels' source. A large model's kernels go in several files, so that they build in parallel.
//
// NAME.c includes those files, and each is empty if it is compiled by itself, unless the macro
// NAME_SEPARATE_KERNELS is defined. So a build that lists only NAME.c works, and so does one that
// compiles every C file, while the bundle's Makefile defines the macro and compiles them apart.
#pragma once

#include "targets/bundle/bundle.h"

// Adds the files, and lists them in `kernel_files`; none for a small model or a device.
void add_kernel_files(Bundle *bundle);

// What NAME.c holds for the kernels: their text, or what brings them in from the other files.
const char *print_kernel_section(const Bundle *bundle);

// The line before a kernel and its stages.
const char *kernel_heading(const Function *function);

// The name of a kernel's C function.
const char *kernel_symbol(const Bundle *bundle, const Function *function);

// The compiler's flag that makes each file hold its own kernels; empty if there are no such files.
const char *separate_kernels_flag(const Bundle *bundle);
