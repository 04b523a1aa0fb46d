// The passes over the graph. The table in pipeline.c gives their order.
#pragma once

#include "compiler/ir/build.h"
#include "compiler/ir/machine.h"
#include "compiler/passes/access.h"

typedef enum { WEIGHT_AS_GIVEN, WEIGHT_FP16, WEIGHT_INT8, WEIGHT_INT4 } WeightType;

// What a pass may know besides the graph.
typedef struct {
    const Machine *machine;
    WeightType weight_type;
    bool allows_bfloat16, avoids_winograd;
} PassSettings;

// ---- graph/: rewrites for any model

// Removes what no output or check needs, and moves checks of the input sizes to the front.
void prune(Graph *graph);

// Raises the size that is assumed of an open length, if the model divides it by much.
void settle_typical_sizes(Graph *graph);

// Lets a concat copy the result of an earlier one, in place of all that one's parts.
void extend_concats(Graph *graph);

// Replaces each load from a view, such as a reshape or a slice, with a load from its source.
void inline_views(Graph *graph);

// Splits the contractions whose weights the machine cannot hold in one allocation.
void split_large_weights(Graph *graph, const PassSettings *settings);

// Turns constant tensors into weights, unless that would make the weights grow.
void fold_constants(Graph *graph);

// Inlines maps into their one consumer, and attaches consumers to reductions as epilogues.
void fuse(Graph *graph);

// Moves nodes next to those with which they could share a kernel.
void order_nodes(Graph *graph);

// Moves a constant scale per output channel, such as BatchNorm's, into a contraction's weights.
void fold_scales(Graph *graph);

// Makes the subnormal weights of hidden layers zero, where larger ones dwarf them.
void zero_subnormal_weights(Graph *graph);

// Makes zero those of attention's weights that are too small to matter, and might be subnormal.
void zero_tiny_powers(Graph *graph);
Expr *with_tiny_powers(const Node *node); // a map's formula as it was before that pass

// Chooses the order of each tensor's axes in memory.
void choose_layouts(Graph *graph, const PassSettings *settings);

// Gives reductions partial results, where they are long or run over groups of channels.
void split_reductions(Graph *graph);

// Repeats the elements of a small operand, such as a group's mean, so that vectors can load it.
void repeat_small_operands(Graph *graph);

// Makes weights of the constants by which otherwise equal nodes differ, so that their kernels
// merge.
void share_constants(Graph *graph);

// ---- quant/: types of under 32 bits

// Turns products of quantised operands into integer ones, and lets the other products widen their
// quantised or 16-bit weights as they read them.
void keep_narrow_operands(Graph *graph, const PassSettings *settings);

// Gives the epilogues of integer products one multiply-add from a sum to the next codes.
void fold_requantization(Graph *graph);

// Looks up, in a table of 256 entries, the codes that a costly function makes of other codes.
void tabulate_byte_functions(Graph *graph);

// These two leave no floats between quantised layers, if the machine's are slow.
void quantize_before_concats(Graph *graph, const PassSettings *settings);
void requantize_in_integers(Graph *graph, const PassSettings *settings);

// Lets a layer store its codes as float32 or int16, if their only reader would widen them to that.
void store_codes_wide(Graph *graph, const PassSettings *settings);

// These two lose precision, and run only when they are asked for.
void round_weights(Graph *graph, const PassSettings *settings);
void store_activations_as_fp16(Graph *graph);

// ---- state/: caches and attention

// Makes state of each INPUT=OUTPUT in `pairs`, and of every past and its present if asked to.
void keep_state(Graph *graph, Strings pairs, bool pairs_caches);

// Inlines maps that would otherwise take memory for each pair of tokens.
void recompute_masks(Graph *graph);

// Moves unrelated nodes out from between those that make and use attention's scores.
void gather_attention(Graph *graph);
bool holds_token_pairs(const Graph *graph, const Tensor *tensor);

// Moves the scales and conversions that stand between a cache and a contraction into the latter.
void expose_caches(Graph *graph);

// Keeps a cache in panels if contractions run their vectors along its tokens, as they do for keys.
void lay_out_caches(Graph *graph);
bool reads_cache_in_place(const Node *node);

// ---- algorithms/: less arithmetic for the same result

// Cuts a convolution into other products, where its window or its channels call for that.
void choose_convolution_forms(Graph *graph);

// Moves products past the linear steps around them, where that leaves them less to do.
void move_products(Graph *graph);

// Rewrites the products for which another algorithm, such as Winograd's, is expected to be faster.
void choose_algorithms(Graph *graph, const PassSettings *settings);

// ---- steps/: what would otherwise happen one step at a time.

// Moves before a loop the products of weights with each item of the sequence that it walks along.
void project_sequences(Graph *graph, const PassSettings *settings);

// Turns scans, scatters and sorts into programs. Without `splits`, a line or a row is one task.
void lower_steps(Graph *graph, const Machine *machine, bool splits);

// Cuts a long reduction to one value into blocks, for many tasks.
void spread_totals(Graph *graph, const Machine *machine);

// Reads the answers of checks together, and as late as possible.
void defer_checks(Graph *graph, const Machine *machine);

// Removes the copies around a loop's trips, and computes the yields of a trip in one kernel.
void shorten_trips(Graph *graph, const Machine *machine);

// Makes one kernel of an optimiser's update.
void join_update(Graph *graph, const Machine *machine);

// ---- gradient/: what a backward pass needs

// Gives sums over a whole batch partial results, each for one stretch of memory.
void cut_batch_sums(Graph *graph, const PassSettings *settings);

// ---- For writing passes

// Calls `visit` on every node in order, with the cursor just before it, so that it may build more.
// The node is dropped if `visit` returns false.
void visit_nodes(Region *region, bool (*visit)(Node *node, void *context), void *context);

// Makes a constant tensor a weight whatever its size. Its values are computed when first needed.
void make_weight(Tensor *tensor);

// Splits the reduction axes that a reshape divides, so that the loops only step. Returns whether
// there were any.
bool split_divided_axes(Node *node);

// Nests the reduction loops so that the innermost runs along the data. Axes of extent 1 go.
void sort_reduction(Node *node);

// Splits one of a node's reduction axes in two, of which the inner becomes the last of all.
// Returns the old axes in terms of the new.
AxisValues split_reduction_axis(Node *node, int axis, Expr *inner);

// Makes `factor` the operand to pack and vectorise.
void choose_factor(Node *node);
