// Chooses the block of a kernel's last node that one task computes, and from it the span that each
// earlier stage must supply, by estimating cycles.
#pragma once

#include "compiler/passes/tile.h"

enum { MOST_STAGES = 10 };

// A node with what the estimate needs to know of it.
typedef struct Stage Stage;

Stage *describe_stage(Node *node);

typedef struct {
    double cycles; // infinite if the stages cannot share a task
    int64_t block[MAX_RANK];
} Blocking;

// `stages` are in order, and each but the last is read only by later ones.
Blocking best_blocking(Stage **stages, int count, const Machine *machine);

// The same, unless a tuning file knows better.
Blocking tuned_blocking(Stage **stages, int count, const Machine *machine);

// Writes the spans into the nodes' tiles.
void apply_blocking(Stage **stages, int count, const int64_t *block);
