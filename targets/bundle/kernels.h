// The kernels' source. A large model's kernels go in several files, so that they build in parallel.
//
// NAME.c includes those files, and each is empty if it is compiled by itself, unless the macro
// NAME_SEPARATE_KERNELS is defined. So a build that lists only NAME.c works, and so does one that
// compiles every C file, while the bundle's Makefile defines the macro and compiles them apart.
//
// The headers of two instruction sets cannot meet in one file. So in a bundle with several, each
// set has files of its own, which are always compiled apart.
#pragma once

#include "targets/bundle/bundle.h"

// Adds the files, and lists them in `kernel_files` or `set_files`. A device has none, nor has a
// small model with one set.
void add_kernel_files(Bundle *bundle);

// A file with the kernels from `first` up to `end` of one of several instruction sets.
const char *print_set_file(const Bundle *bundle, const KernelSet *set, int64_t first, int64_t end);

// What NAME.c holds for the kernels: their text, or what brings them in from the other files.
const char *print_kernel_section(const Bundle *bundle);

// The line before a kernel and its stages.
const char *kernel_heading(const Function *function);

// The name of a kernel's C function.
const char *kernel_symbol(const Bundle *bundle, const Function *function);

// The compiler's flag that makes each file hold its own kernels; empty if there are no such files.
const char *separate_kernels_flag(const Bundle *bundle);
