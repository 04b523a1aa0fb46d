// Winograd's algorithm for the gradient of a convolution's filters. That is a correlation with the
// roles exchanged: the taps are its outputs, and the result's gradient is its filter. So a tile of
// m places along an axis takes the form F(taps, m). The products add up all tiles of the batch at
// each position, and only those sums are transformed back.
#include "compiler/passes/algorithms/algorithms.h"
#include "compiler/passes/algorithms/winograd.h"
#include "compiler/tensorlib/views.h"

// Along one axis of the image, the data are read at the sum of a result axis and a reduction axis.
typedef struct {
    int tap, place; // positions of those axes
    Form form;
} Correlation;

typedef struct {
    Node *node;
    int inputs, outputs; // the result's axes of channels
    int rank;
    Correlation along[MOST_SPATIAL_AXES];
} FilterGradient;

static bool slides_along(const Node *node, int tap, int axis) {
    AxisValues joined = {0};
    joined.at[tap] = integer(0);
    joined.at[MAX_RANK + axis] =
        add(index_over(result_of(node)->shape).at[tap], reduction_over(node->extents).at[axis]);
    return uses_axis(node->factor, MAX_RANK + axis) &&
           substitute(node->term, &joined) == node->term;
}

static bool as_filter_gradient(Node *node, FilterGradient *it) {
    Dims shape = result_of(node)->shape;
    *it = (FilterGradient){node, .inputs = -1, .outputs = column_axis(node)};
    if (node->term->op != OP_LOAD || node->factor->op != OP_LOAD ||
        reads_only_weights(node->factor) || !dims_are_static(shape))
        return false;
    int next = 0; // the reduction axes are taken in order
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axis == it->outputs || is_value(shape.at[axis], 1))
            continue;
        int place = next;
        while (place < node->extents.rank && !slides_along(node, axis, place))
            place++;
        bool is_tap = place < node->extents.rank;
        if (uses_axis(node->factor, axis) ||
            (is_tap ? it->rank == MOST_SPATIAL_AXES : it->inputs >= 0))
            return false;
        if (is_tap)
            it->along[it->rank++] = (Correlation){axis, MAX_RANK + place};
        else
            it->inputs = axis;
        next = is_tap ? place + 1 : next;
    }
    return it->rank && it->inputs >= 0 && node->extents.rank + it->rank + 3 <= MAX_RANK;
}

static Expr *places_along(const FilterGradient *it, int axis) {
    return it->node->extents.at[it->along[axis].place - MAX_RANK];
}

// The reduction's extents, with tiles for places.
static Dims tile_counts(const FilterGradient *it) {
    Dims counts = it->node->extents;
    for (int axis = 0; axis < it->rank; axis++)
        counts.at[it->along[axis].place - MAX_RANK] =
            ceil_divide(places_along(it, axis), integer(it->along[axis].form.taps));
    return counts;
}

static Dims positions_of(const FilterGradient *it) {
    Dims positions = {0};
    for (int axis = 0; axis < it->rank; axis++)
        dims_push(&positions, integer(side_of(it->along[axis].form)));
    return positions;
}

// One position of a tile of the data or of the gradient, transformed along the axes from `axis` on.
// `at` has the tile in place of each of those axes' places.
static Expr *transformed(const FilterGradient *it, bool is_data, AxisValues at, Dims position,
                         int axis, Expr *inside) {
    if (axis == it->rank)
        return guard_loads(inside, substitute(is_data ? it->node->term : it->node->factor, &at));
    Correlation along = it->along[axis];
    Expr *start = times(at.at[along.place], along.form.taps);
    Expr *stop = plus(places_along(it, axis), is_data ? along.form.outputs - 1 : 0);
    at.at[along.tap] = integer(0);
    Exprs values = {0};
    for (int step = 0; step < (is_data ? side_of(along.form) : along.form.taps); step++) {
        at.at[along.place] = plus(start, step);
        PUSH(values, transformed(it, is_data, at, position, axis + 1,
                                 both(inside, less(at.at[along.place], stop))));
    }
    return pick(position.at[axis],
                (is_data ? transform_data : transform_filter)(along.form, values));
}

static Expr *transformed_tile(const FilterGradient *it, bool is_data, Dims tile, Dims position,
                              Expr *channel) {
    AxisValues at = {0};
    for (int axis = 0; axis < tile.rank; axis++)
        at.at[MAX_RANK + axis] = tile.at[axis];
    at.at[is_data ? it->inputs : it->outputs] = channel;
    return transformed(it, is_data, at, position, 0, boolean(true));
}

// [tiles..., positions..., the last axis of tiles, inputs], so that a product reads whole lines.
static Dims in_data_order(Dims tiles, Dims positions, Expr *inputs) {
    return dims_join(dims_join(dims_slice(tiles, 0, tiles.rank - 1), positions),
                     DIMS(tiles.at[tiles.rank - 1], inputs));
}

// [inputs, positions..., outputs]
static Tensor *multiply_tiles(const FilterGradient *it) {
    Dims result = result_of(it->node)->shape;
    Dims counts = tile_counts(it);
    Dims shape = in_data_order(counts, positions_of(it), result.at[it->inputs]);
    Dims i = index_over(shape);
    int first = counts.rank - 1;
    cursor()->label = "winograd";
    Tensor *data =
        map(shape,
            transformed_tile(it, true, dims_join(dims_slice(i, 0, first), DIMS(i.at[i.rank - 2])),
                             dims_from(i, first), i.at[i.rank - 1]));

    shape = dims_join(dims_insert(positions_of(it), 0, result.at[it->inputs]),
                      DIMS(result.at[it->outputs]));
    i = index_over(shape);
    Dims k = reduction_over(counts);
    Dims position = dims_slice(i, 1, 1 + it->rank);
    Expr *datum = load(data, in_data_order(k, position, i.at[0]));
    cursor()->label = "products";
    Tensor *products = contract(shape, counts, datum, datum);
    // Packing the gradient transforms it.
    products->producer->factor = transformed_tile(it, false, k, position, i.at[it->rank + 1]);
    products->producer->packs_at_run_time = true;
    data->layout.is_fixed = products->layout.is_fixed = true;
    return products;
}

// The node's sum, from the products whose first positions are `position`.
static Expr *transformed_sum(const FilterGradient *it, Tensor *products, Dims position) {
    Dims i = index_over(result_of(it->node)->shape);
    if (position.rank == it->rank)
        return load(products,
                    dims_join(dims_insert(position, 0, i.at[it->inputs]), DIMS(i.at[it->outputs])));
    Correlation along = it->along[position.rank];
    Exprs values = {0};
    for (int step = 0; step < side_of(along.form); step++)
        PUSH(values, transformed_sum(it, products, dims_join(position, DIMS(integer(step)))));
    return pick(i.at[along.tap], transform_products(along.form, values));
}

// The taps lie outermost, so that vectors run along the channels.
static void put_channels_last(const FilterGradient *it, Tensor *sums) {
    int *order = sums->layout.order;
    for (int axis = 0; axis < sums->shape.rank; axis++)
        if (axis != it->inputs && axis != it->outputs)
            *order++ = axis;
    order[0] = it->inputs;
    order[1] = it->outputs;
    sums->layout.is_fixed = true;
}

static void apply(const void *choice) {
    const FilterGradient *it = choice;
    Expr *sum = transformed_sum(it, multiply_tiles(it), NO_DIMS);
    Tensor *owner = tensor_owner(result_of(it->node));
    if (owner->layout.is_fixed) {
        owner = map(result_of(it->node)->shape, sum);
        sum = element(owner);
    }
    put_channels_last(it, owner);
    become_map(it->node, sum);
}

static double estimate_cycles(const FilterGradient *it, const Machine *machine) {
    const CostModel *costs = &machine->costs;
    Dims shape = result_of(it->node)->shape;
    int64_t inputs = shape.at[it->inputs]->lo, outputs = shape.at[it->outputs]->lo;
    double positions = typical_count(positions_of(it));
    double tiles = typical_count(tile_counts(it));
    double input_vectors = (double)ceil_quotient(inputs, machine->lanes);
    double output_vectors = (double)ceil_quotient(outputs, machine->lanes);
    double operands = positions * tiles * (input_vectors + output_vectors);
    // Both transformed operands go to memory and come back, which no arithmetic hides. They also
    // take room, as transformed weights would.
    double traffic = (double)machine->lanes * sizeof(float) *
                     (1 / costs->memory_bytes_per_cycle + costs->weight_byte_cycles);
    return products_cycles(machine, positions, (double)inputs, outputs, (int64_t)tiles) +
           operands * (costs->weight_transform_cycles + traffic) +
           positions * (double)inputs * output_vectors * costs->data_transform_cycles +
           3 * costs->rendezvous_cycles;
}

static void try_forms(FilterGradient it, int axis, double growth, const Machine *machine,
                      Offer *best) {
    enum { MOST_POSITIONS = 36 };
    if (axis < it.rank) {
        int64_t taps = result_of(it.node)->shape.at[it.along[axis].tap]->lo;
        for (int places = 2; taps + places - 1 <= LARGEST_SIDE; places++) {
            it.along[axis].form = (Form){(int)taps, places, 1};
            double grown = growth * error_growth(it.along[axis].form);
            if (grown <= MOST_ERROR_GROWTH)
                try_forms(it, axis + 1, grown, machine, best);
        }
        return;
    }
    if (typical_count(positions_of(&it)) > MOST_POSITIONS)
        return;
    double cycles = estimate_cycles(&it, machine);
    if (cycles < best->cycles) {
        FilterGradient *choice = NEW(FilterGradient);
        *choice = it;
        *best = (Offer){cycles, apply, choice};
    }
}

void offer_winograd_for_filters(Node *node, const Machine *machine, Offer *best) {
    FilterGradient it;
    if (as_filter_gradient(node, &it))
        try_forms(it, 0, 1, machine, best);
}
