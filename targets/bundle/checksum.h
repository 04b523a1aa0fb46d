#pragma once

#include "compiler/support/files.h"
#include "runtime/core/bundle_runtime.h"

// Of the pieces laid end to end, as the runtime computes it.
bundle_checksum checksum_of(Pieces pieces);
