// Grouped convolutions whose groups have at most a vector of outputs. As a product, each group
// would fill only part of a vector, and load one input for every multiply-add. Here several groups
// lie side by side in a block of lanes, and each lane selects the input of its own group. That is
// a window, as a depthwise layer is, so neighbouring outputs share their inputs and selections.
#include "compiler/passes/algorithms/algorithms.h"
#include "compiler/passes/algorithms/layer.h"

enum { BLOCK = 1, LANE }; // the axes that stand where the groups and their outputs did

typedef struct {
    Layer layer;
    int together; // groups in a block
} Packing;

// The input of whichever of a block's groups, from `first` to `stop`, the lane belongs to. Groups
// past the last repeat it.
static Expr *select_input(const Packing *packing, Expr *term, Dims i, int first, int stop) {
    const Layer *layer = &packing->layer;
    if (stop - first == 1) {
        Expr *group = plus(times(i.at[BLOCK], packing->together), first);
        return substitute_axis(term, BLOCK, minimum(group, integer(layer->groups - 1)));
    }
    int middle = (first + stop) / 2;
    return choose(less(i.at[LANE], integer(middle * layer->outputs)),
                  select_input(packing, term, i, first, middle),
                  select_input(packing, term, i, middle, stop));
}

static Expr *guard_channels(Expr *part, void *exists) {
    return part->op == OP_LOAD && part->axes & (1U << BLOCK | 1U << LANE)
               ? load_if(both(load_guard(part), exists), part->tensor, load_index(part))
               : part;
}

// A formula over groups and outputs, as one over blocks and lanes.
static Expr *over_lanes(const Layer *layer, Expr *e, Dims shape) {
    Dims i = index_over(shape);
    Expr *channel = add(mul(i.at[BLOCK], shape.at[LANE]), i.at[LANE]);
    Expr *outputs = integer(layer->outputs);
    Expr *exists = less(channel, integer(layer->groups * layer->outputs));
    e = substitute(e,
                   &(AxisValues){{[BLOCK] = divide(channel, outputs), modulo(channel, outputs)}});
    return rewrite(&(Rewriter){guard_channels, exists, HAS_LOAD, {0}}, e);
}

// As [blocks, reduction..., lanes], which the window reads straight through.
static Expr *packed_weights(Expr *factor, Dims shape, Dims extents) {
    Dims stored = dims_join(dims_join(DIMS(shape.at[BLOCK]), extents), DIMS(shape.at[LANE]));
    Dims j = index_over(stored), i = index_over(shape);
    AxisValues source = {{[BLOCK] = j.at[0], j.at[j.rank - 1]}};
    for (int axis = 0; axis < extents.rank; axis++)
        source.at[MAX_RANK + axis] = j.at[1 + axis];
    Tensor *weights = map(stored, substitute(factor, &source));
    make_weight(weights);
    return load(weights,
                dims_join(dims_join(DIMS(i.at[BLOCK]), reduction_over(extents)), DIMS(i.at[LANE])));
}

static void apply_packing(const void *choice) {
    const Packing *packing = choice;
    const Layer *layer = &packing->layer;
    Node *node = layer->node;
    Dims shape = layer->shape;
    shape.at[BLOCK] = integer(ceil_quotient(layer->groups, packing->together));
    shape.at[LANE] = integer(packing->together * layer->outputs);

    // The last tap stays innermost, where it is unrolled.
    Dims extents = dims_move(node->extents, 0, layer->rank - 1);
    Dims k = dims_move(reduction_over(extents), layer->rank - 1, 0);
    AxisValues reordered = {0};
    for (int axis = 0; axis < k.rank; axis++)
        reordered.at[MAX_RANK + axis] = k.at[axis];
    Expr *input = select_input(packing, substitute(layer->term, &reordered), index_over(shape), 0,
                               packing->together);
    Expr *weight = packed_weights(over_lanes(layer, substitute(layer->factor, &reordered), shape),
                                  shape, extents);

    Node *window = append_node(NODE_REDUCE);
    window->combine = OP_ADD;
    window->extents = extents;
    window->term = mul(input, weight);
    window->value = over_lanes(layer, layer->value, shape);
    Tensor *result = add_result(window, window->value->type, shape);
    for (int i = 1; i < shape.rank; i++)
        result->layout.order[i] = 1 + (i + 1) % (shape.rank - 1);
    result->layout.is_fixed = true;

    Dims at = layer->index;
    Expr *channel = add(times(at.at[BLOCK], layer->outputs), at.at[LANE]);
    at.at[BLOCK] = divide(channel, shape.at[LANE]);
    at.at[LANE] = modulo(channel, shape.at[LANE]);
    node->value = load(result, at);
    node->label = NULL;
    become_map(node, node->value);
}

void offer_small_groups(Node *node, const Machine *machine, Offer *best) {
    enum { ROWS = 8, MOST_GROUPS = 8 };
    Layer layer;
    if (!as_layer(node, &layer) || layer.groups == 1 || layer.outputs > machine->lanes ||
        widens_factor(node) || result_of(node)->is_constant)
        return;
    int together = (int)MIN(MIN(machine->lanes / layer.outputs, layer.groups), MOST_GROUPS);
    Slide last = layer.along[layer.rank - 1];
    double fetches =
        last.dilation == 1 ? ((ROWS - 1.0) * last.stride + last.taps) / (ROWS * last.taps) : 1;
    // For each multiply-add. A selection takes the place of another.
    const CostModel *costs = &machine->costs;
    double cycles = MAX((1 + fetches * (together - 1)) / costs->multiply_adds_per_cycle,
                        (fetches * together + 1.0 / ROWS) / costs->loads_per_cycle);
    double vectors = typical_count(dims_remove(dims_remove(layer.shape, LANE), BLOCK)) *
                     (double)ceil_quotient(layer.groups, together);
    cycles *= vectors * typical_count(node->extents);
    if (cycles >= best->cycles)
        return;
    Packing *packing = NEW(Packing);
    *packing = (Packing){layer, together};
    *best = (Offer){cycles, apply_packing, packing};
}
