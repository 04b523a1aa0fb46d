// Planning for other sizes than the typical ones.
#pragma once

#include "compiler/ir/graph.h"

// From now on `typical_value` takes the profile's sizes; after NULL, the typical ones again.
// Returns the profile that was assumed before.
const SizeProfile *assume_profile(const SizeProfile *profile);
const SizeProfile *assumed_profile(void);
