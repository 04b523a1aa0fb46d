// What winograd_choice.c decides, and winograd.c builds.
#pragma once

#include "compiler/passes/algorithms/cook_toom.h"
#include "compiler/passes/algorithms/layer.h"

// A filter that is longer than its form is cut into chunks, which the products add up. The form
// then has as many taps as outputs, so that each chunk meets the transformed inputs of a later
// tile. An axis without a transform is the case of one output and one tap.
typedef struct {
    Layer layer;
    bool removes_stride;          // first; see `without_stride`
    bool has_positions_outermost; // in memory; or else those of a tile lie together
    Form forms[MOST_SPATIAL_AXES];
} Tiling;

// At this, a layer's error is about 1e-5 of its largest output.
enum { MOST_ERROR_GROWTH = 32 };

// Narrow weights stay as they are, and others may be learning. So each run transforms them.
bool transforms_in_each_run(const Node *node);

bool is_transformed(Form form);
int count_chunks(Slide slide, Form form);

// Along one axis: the tiles of outputs, and those of transformed inputs.
Expr *count_tiles(Slide slide, Form form);
Expr *count_input_tiles(Slide slide, Form form);
