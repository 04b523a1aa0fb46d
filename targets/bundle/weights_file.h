// NAME.weights. bundle_runtime.h describes its header.
#pragma once

#include "targets/executable.h"

Pieces weights_file(const Weights *weights);

// What the file of an updatable bundle tells about that bundle: its fingerprint and its flags.
// Fails if the file is of any other kind, or damaged.
Weights read_updatable_file(const char *path);
