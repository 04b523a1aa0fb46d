// Kernels that differ only in where they start in a tensor, as a Split's do, become one function if
// the host adds that offset to the address that it passes.
#pragma once

#include "compiler/ir/machine.h"
#include "compiler/plan/plan.h"

// Maps each tensor that owns memory to the offset that all of the kernel's accesses to it share, in
// elements. Weights and results in scratch are left out.
Table find_starts(const KernelPlan *kernel, const Machine *machine);
