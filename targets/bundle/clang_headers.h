// libclang cannot find its own headers, such as stddef.h, unless it is told where they are.
#pragma once

// The folder for -resource-dir. `expected` is where it was when dnnc was built; an upgrade of
// clang, or another machine, may have it elsewhere.
const char *find_clang_resources(const char *expected);
