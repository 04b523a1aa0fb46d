#pragma once

#include "targets/bundle/bundle.h"

// Writes NAME.h, NAME.c, NAME_runtime.c and any weights file. Several models may share the folder.
void write_amalgamation(const Bundle *bundle, const char *folder);
