// The passes over the graph. pipeline.c gives their order.
#pragma once

#include "compiler/ir/build.h"
#include "targets/machine.h"

// Removes what no output or check needs, and moves checks of the input sizes to the front.
void prune(Graph *graph);

// Makes state of each INPUT=OUTPUT in `pairs`, and of every past and its present if asked to.
void keep_state(Graph *graph, Strings pairs, bool pairs_caches);

// Raises the size that is assumed of an open length, if the model divides it by much.
void lengthen_signals(Graph *graph);

// Turns constant tensors into weights, unless that would make the weights grow.
void fold_constants(Graph *graph);

// Makes a constant tensor a weight whatever its size. Its values are computed when first needed.
void make_weight(Tensor *tensor);

// Splits the contractions whose weights a device might not hold in one allocation.
void split_large_weights(Graph *graph);

// Turns products of quantised operands into integer ones, and lets the other products widen their
// quantised or 16-bit weights as they read them.
void keep_narrow_operands(Graph *graph, const Machine *machine);

// Gives the epilogues of integer products one multiply-add from a sum to the next codes.
void fold_requantization(Graph *graph);

typedef enum { WEIGHT_AS_GIVEN, WEIGHT_FP16, WEIGHT_INT8, WEIGHT_INT4 } WeightType;

// These two lose precision, and run only when they are asked for.
void compress_weights(Graph *graph, WeightType type);
void halve_activations(Graph *graph);

void inline_views(Graph *graph);

// Inlines maps that would otherwise take memory for each pair of tokens.
void recompute_masks(Graph *graph);

// Moves unrelated nodes out from between those that make and use attention's scores.
void gather_attention(Graph *graph);
bool holds_token_pairs(const Tensor *tensor);

// Moves the scales and conversions that stand between a cache and a contraction into the latter.
void expose_caches(Graph *graph);

// Inlines maps into their one consumer, and attaches consumers to reductions as epilogues.
void fuse(Graph *graph);

// Moves nodes next to those with which they could share a kernel.
void order_nodes(Region *region);

// Moves a constant scale per output channel, such as BatchNorm's, into a contraction's weights.
void fold_scales(Graph *graph);

// Rewrites the convolutions for which Winograd's algorithm is expected to be faster.
void choose_algorithms(Graph *graph, const Machine *machine);

// Chooses the order of each tensor's axes in memory.
void choose_layouts(Graph *graph);

// Gives reductions partial results, where they are long or run over groups of channels.
void stage_reductions(Graph *graph);

// Repeats the elements of a small operand, such as a group's mean, so that vectors can load it.
void spread_small_operands(Graph *graph);

// Keeps a cache in panels if contractions run their vectors along its tokens, as they do for keys.
void lay_out_caches(Graph *graph);
bool reads_cache_in_place(const Node *node);

// Chooses each contraction's register tile, and puts weights in the order that kernels read them.
void pack_weights(Graph *graph, const Machine *machine);

// Does the same for the operands that are only known at run time.
void pack_data(Graph *graph);

// In its place where work-groups stage the operands: inlines the copies that pad or widen them.
void stage_operands(Graph *graph);

// Cuts kernels into tasks. With `may_group`, neighbours share a task and pass data in its scratch.
// Returns the estimated cycles, with one trip of each loop.
double tile_kernels(Graph *graph, const Machine *machine, bool may_group);

// The machine as tile_kernels should see it, so that memory is saved at little cost in time.
const Machine *thriftiest_variant(const Graph *graph, const Machine *machine);

// ---- For the passes themselves

// Calls `visit` on every node in order, with the cursor just before it, so that it may build more.
// The node is dropped if `visit` returns false.
void visit_nodes(Region *region, bool (*visit)(Node *node, void *context), void *context);

bool reads_only_constants(Expr *e);

// How many elements apart a load's reads along an axis typically lie; 0 if it ignores the axis.
double typical_stride(const Expr *load, int position, Expr *extent);

// The load that moves most data in a compute node, or NULL.
Expr *main_load(const Node *node);

enum { NIBBLES_PER_WORD = 8 };

// Splits the reduction axes that a reshape divides, so that the loops only step. Returns whether
// there were any.
bool split_divided_axes(Node *node);

// Nests the reduction loops so that the innermost runs along the data. Axes of extent 1 go.
void sort_reduction(Node *node);

// Splits one of a node's reduction axes in two, of which the inner becomes the last of all.
// Returns the old axes in terms of the new.
AxisValues split_reduction(Node *node, int axis, Expr *inner);

// Makes `factor` the operand to pack and vectorise.
void choose_factor(Node *node);

// The axis along which a contraction is vectorised: the last that only its `factor` uses, or -1.
int column_axis(const Node *node);
