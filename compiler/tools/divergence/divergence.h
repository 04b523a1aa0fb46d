// Tells where a mismatch begins, in the model's own terms.
#pragma once

#include "compiler/tools/divergence/probe.h"

// The first node on the way to the `wrong` outputs at which `build` parts from the -O0 build.
const char *explain_divergence(const Experiment *experiment, const Model *model,
                               const Executable *build, Strings wrong);

// What can be said when both builds give the `wrong` outputs alike.
const char *explain_shared_mismatch(const Model *model, Strings wrong);
