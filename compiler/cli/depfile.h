// Tells a build system what a bundle was made from.
#pragma once

#include "compiler/support/list.h"

// Writes one rule in the syntax that Make, Ninja and CMake share.
void write_depfile(const char *path, const char *product, Strings sources);
