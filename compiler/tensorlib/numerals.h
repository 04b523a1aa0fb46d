// Numbers as decimal text, and back.
#pragma once

#include "compiler/tensorlib/strings.h"

// Floats are as printf's %.8g gives them, or INF, -INF and NaN.
StringTensor print_numbers(Tensor *x);

// Gives float64, int64 or uint64, whichever suits `type`. Other text fails the run.
Tensor *parse_numbers(StringTensor x, Type type);
