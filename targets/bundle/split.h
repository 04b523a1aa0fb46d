// A split bundle has the ordinary interface, and holds an ordinary bundle for each part.
#pragma once

#include "compiler/split/split.h"
#include "targets/bundle/bundle.h"

typedef LIST(const Bundle *) Bundles;

typedef struct SplitBuild {
    const Split *split;
    Bundles parts;
} SplitBuild;

// It launches no kernels, and has the parts run.
const Executable *whole_executable(const SplitBuild *build);

// Adds the parts' libraries, and the tables through which the runtime finds them.
void add_part_files(Bundle *bundle);

const SplitBuild *split_of(const Bundle *bundle); // NULL unless it is split
Bundles parts_of_bundle(const Bundle *bundle);    // or else the bundle itself
