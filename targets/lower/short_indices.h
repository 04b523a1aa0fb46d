// Indices of 32 bits for kernels of open size, on machines where 64 bits are dear.
#pragma once

#include "targets/lower/kernel.h"

// Sets the kernel's `short_indices`, `dividers` and `fits_32_bits`, and adds the dividers to its
// scalars.
void shorten_indices(Kernel *kernel, const Graph *graph);
