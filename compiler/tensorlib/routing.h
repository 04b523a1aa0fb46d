// Routing: each token goes through the few experts that it has chosen, and through no others.
#pragma once

#include "compiler/tensorlib/views.h"

// Maps [rows, features] through one expert, whose number is a selector.
typedef Tensor *Expert(void *context, Expr *expert, Tensor *rows);

// For each row of `x`, the sum of its experts' results times their shares. `chosen` and `shares`
// are [rows, choices]. A row's choices differ from one another, and lie in [0, experts).
Tensor *mix_experts(Tensor *x, Tensor *chosen, Tensor *shares, int64_t experts, Expert *apply,
                    void *context);
