// Names for the stages of a fused kernel, which become functions in its source.
#pragma once

#include "compiler/ir/graph.h"

// Says what each node does, as an identifier. No two of the names are alike.
Strings stage_names_of(Nodes nodes);

// A sentence about the node's result.
const char *stage_comment(const Node *node);
