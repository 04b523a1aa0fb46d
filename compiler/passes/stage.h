// What blocks.c learns of a node, for block_search.c to estimate with.
#pragma once

#include "compiler/passes/blocks.h"

// One index of a load: scale * (axis / divisor) + something in [lo, hi]. A scale of 0: anywhere.
typedef struct {
    int axis;
    int64_t scale, divisor, lo, hi;
} Access;

typedef struct {
    const Tensor *tensor;
    int64_t extents[MAX_RANK];
    double bytes;
    bool is_reread; // once for each panel
    Access along[MAX_RANK];
} Operand;

struct Stage {
    Node *node;
    Operand result;
    LIST(Operand) operands;
    int64_t depth;        // of its reduction
    double vector_cycles; // for one vector of results, a contraction's products aside
    unsigned open_axes;   // by position, of its result and its reduction; a batch does not count
    bool widens;          // a contraction's weights
    Stage *one_token;     // in a decoder, the same stage when a run adds a single token
};

typedef struct {
    Span along[MAX_RANK];
    bool is_set;
} Box;

// The part of an operand's axis that a reader's box needs.
Span span_read(Access access, const Box *reader);

// The position of the stage that makes `tensor`, among the first `count`; or -1.
int find_stage(Stage **stages, int count, const Tensor *tensor);

// What each stage must compute for one block of the last.
void infer_boxes(Stage **stages, int count, const int64_t *block, Box *boxes);
