// Tells the runtime when the backward pass has finished with each parameter's gradient, so that
// several processes can exchange it while the pass goes on.
#pragma once

#include "compiler/ir/stmt.h"

// `gradients` has each parameter's address in the run function.
void mark_gradients(Stmts run_function, Exprs gradients);
