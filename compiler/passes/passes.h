// The passes over the graph. pipeline.c gives their order.
#pragma once

#include "ir/build.h"
#include "machine.h"

// Removes what no output or check needs, and moves checks of the input sizes to the front.
void prune(Graph *graph);

// Turns constant tensors into weights, unless that would make the weights grow.
void fold_constants(Graph *graph);

// Makes a constant tensor a weight whatever its size. Its values are computed when first needed.
void make_weight(Tensor *tensor);

void inline_views(Graph *graph);

// Inlines maps into their one consumer, and attaches consumers to reductions as epilogues.
void fuse(Graph *graph);

// Moves a constant scale per output channel, such as BatchNorm's, into a contraction's weights.
void fold_scales(Graph *graph);

// Rewrites the convolutions for which Winograd's algorithm is expected to be faster.
void choose_algorithms(Graph *graph, const Machine *machine);

// Chooses the order of each tensor's axes in memory.
void choose_layouts(Graph *graph);

// Chooses each contraction's register tile, and puts weights in the order that kernels read them.
void pack_operands(Graph *graph, const Machine *machine);

// Cuts kernels into tasks. With `may_group`, neighbours share a task and pass data in its scratch.
void tile_kernels(Graph *graph, const Machine *machine, bool may_group);

// ---- For the passes themselves

// Calls `visit` on every node in order, with the cursor just before it, so that it may build more.
// The node is dropped if `visit` returns false.
void visit_nodes(Region *region, bool (*visit)(Node *node, void *context), void *context);

bool reads_only_constants(Expr *e);

// How far apart, in elements, a load's reads along an axis typically lie. Zero if it ignores the
// axis.
double typical_stride(const Expr *load, int position, Expr *extent);

// The load that moves most data in a compute node, or NULL.
Expr *main_load(const Node *node);

// The axis along which a contraction is vectorised: the last that only its `factor` uses, or -1.
int column_axis(const Node *node);
