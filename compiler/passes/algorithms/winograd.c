// Winograd's minimal filtering for convolutions, as a rewrite of the graph. Each spatial axis has
// a form of its own, F(m, r). A tile of m outputs along each then takes one product for each of
// its m + r - 1 positions along each, and for each pair of channels:
//
//     inputs   = the transformed tiles of data, a map
//     products = the contraction of `inputs` with the transformed filters, at each position
//     outputs  = the transformed products, a map that keeps the convolution's epilogue
//
// With a dilation of d, tiles are interleaved d at a time, and take every d-th place.
#include "compiler/passes/algorithms/winograd.h"

#include "compiler/passes/algorithms/algorithms.h"
#include "compiler/tensorlib/views.h"

bool transforms_in_each_run(const Node *node) {
    return widens_factor(node) || !reads_only_constants(node->factor);
}

bool is_transformed(Form form) {
    return form.outputs > 1;
}

int count_chunks(Slide slide, Form form) {
    return (int)ceil_quotient(slide.taps, form.taps);
}

Expr *count_tiles(Slide slide, Form form) {
    if (!is_transformed(form))
        return slide.places;
    return times(ceil_divide(slide.places, integer((int64_t)form.outputs * slide.dilation)),
                 slide.dilation);
}

Expr *count_input_tiles(Slide slide, Form form) {
    if (!is_transformed(form))
        return covered_extent(slide);
    return plus(count_tiles(slide, form),
                (int64_t)(count_chunks(slide, form) - 1) * slide.dilation);
}

// [batch, tiles..., positions...]
static Dims tiled_shape(const Tiling *tiling, Expr *(*count)(Slide, Form)) {
    const Layer *layer = &tiling->layer;
    Dims shape = DIMS(layer->shape.at[0]);
    for (int axis = 0; axis < layer->rank; axis++)
        dims_push(&shape, count(layer->along[axis], tiling->forms[axis]));
    for (int axis = 0; axis < layer->rank; axis++)
        dims_push(&shape, integer(side_of(tiling->forms[axis])));
    return shape;
}

// Element `i` of the inputs, transformed along the axes that `position` does not have yet.
static Expr *transformed_input(const Tiling *tiling, Dims i, Dims position) {
    const Layer *layer = &tiling->layer;
    int axis = position.rank;
    if (axis == layer->rank) {
        Dims channel =
            unflatten_index(i.at[i.rank - 1], DIMS(integer(layer->groups), integer(layer->inputs)));
        return layer_input(layer, i.at[0], channel.at[0], channel.at[1], position);
    }
    Form form = tiling->forms[axis];
    Expr *tile = i.at[1 + axis];
    if (!is_transformed(form))
        return transformed_input(tiling, i, dims_join(position, DIMS(tile)));
    Expr *dilation = integer(layer->along[axis].dilation);
    Expr *start = add(times(divide(tile, dilation), dilation->lo * form.outputs * form.stride),
                      modulo(tile, dilation));
    Exprs values = {0};
    for (int step = 0; step < side_of(form); step++)
        PUSH(values, transformed_input(
                         tiling, i, dims_join(position, DIMS(plus(start, step * dilation->lo)))));
    return pick(i.at[1 + layer->rank + axis], transform_data(form, values));
}

// A formula over [groups, inputs, chunks..., positions..., outputs]. Weights that are transformed
// at compile time are stored after each axis, for the next to share.
static Expr *transformed_weights(const Tiling *tiling) {
    Layer layer = tiling->layer;
    bool are_narrow = widens_factor(layer.node);
    int first = 2 + layer.rank;
    Dims shape = DIMS(integer(layer.groups), integer(layer.inputs));
    for (int axis = 0; axis < layer.rank; axis++)
        dims_push(&shape, integer(count_chunks(layer.along[axis], tiling->forms[axis])));
    for (int axis = 0; axis < layer.rank; axis++)
        dims_push(&shape, integer(tiling->forms[axis].taps));
    dims_push(&shape, integer(layer.outputs));
    Dims i = index_over(shape);
    Dims tap = {0};
    for (int axis = 0; axis < layer.rank; axis++)
        dims_push(&tap, add(times(i.at[2 + axis], tiling->forms[axis].taps), i.at[first + axis]));
    layer.factor = are_narrow ? layer.factor->args[0] : layer.factor;
    Expr *value = layer_weight(&layer, i.at[0], i.at[i.rank - 1], i.at[1], tap);
    if (are_narrow) {
        Tensor *filters = map(shape, value);
        make_weight(filters);
        value = cast(TYPE_F32, element(filters));
    }
    for (int axis = 0; axis < layer.rank; axis++) {
        Form form = tiling->forms[axis];
        if (!is_transformed(form))
            continue;
        if (!transforms_in_each_run(layer.node) && value->op == OP_PICK)
            value = element(map(shape, value));
        Exprs taps = {0};
        for (int step = 0; step < form.taps; step++)
            PUSH(taps, substitute_axis(value, first + axis, integer(step)));
        shape.at[first + axis] = integer(side_of(form));
        value = pick(index_over(shape).at[first + axis], transform_filter(form, taps));
    }
    return value;
}

// [batch, tiles..., positions..., groups, outputs], without the groups if there is one.
static Tensor *multiply_tiles(const Tiling *tiling, Tensor *inputs) {
    const Layer *layer = &tiling->layer;
    int rank = layer->rank;
    Dims shape = dims_join(tiled_shape(tiling, count_tiles),
                           dims_slice(layer->shape, 1, layer->first_place));
    Dims depth = DIMS(integer(layer->inputs));
    for (int axis = 0; axis < rank; axis++)
        dims_push(&depth, integer(count_chunks(layer->along[axis], tiling->forms[axis])));
    Dims i = index_over(shape), k = reduction_over(depth);
    Expr *group = layer->groups > 1 ? i.at[i.rank - 2] : integer(0);

    Dims datum = dims_slice(i, 0, 1 + 2 * rank);
    for (int axis = 0; axis < rank; axis++) {
        Slide slide = layer->along[axis];
        int step = is_transformed(tiling->forms[axis]) ? 1 : slide.stride;
        datum.at[1 + axis] =
            add(times(i.at[1 + axis], step), times(k.at[1 + axis], slide.dilation));
    }
    dims_push(&datum, add(times(group, layer->inputs), k.at[0]));
    Dims weight = dims_join(dims_join(DIMS(group), k), dims_slice(i, 1 + rank, 1 + 2 * rank));
    dims_push(&weight, i.at[i.rank - 1]);

    Expr *weights = substitute_index(transformed_weights(tiling), weight);
    Expr *data = load(inputs, datum);
    Tensor *products = contract(shape, depth, data, data);
    products->producer->factor = weights;
    products->producer->packs_at_run_time = transforms_in_each_run(layer->node);
    return products;
}

// The convolution's sum, from the products at `at`, transformed along the axes from `axis` on.
static Expr *transformed_output(const Tiling *tiling, Tensor *products, Dims at, int axis) {
    const Layer *layer = &tiling->layer;
    if (axis == layer->rank)
        return load(products, at);
    Form form = tiling->forms[axis];
    Slide slide = layer->along[axis];
    Expr *place = at.at[1 + axis];
    if (!is_transformed(form))
        return transformed_output(tiling, products, at, axis + 1);
    int period = form.outputs * slide.dilation;
    Exprs options = {NEW_ARRAY(Expr *, period), (int)MIN(period, slide.places->hi)};
    for (int phase = 0; phase < slide.dilation; phase++) {
        at.at[1 + axis] = plus(times(divide(place, integer(period)), slide.dilation), phase);
        Exprs values = {0};
        for (int step = 0; step < side_of(form); step++)
            PUSH(values, transformed_output(tiling, products,
                                            dims_with(at, 1 + layer->rank + axis, integer(step)),
                                            axis + 1));
        Exprs outputs = transform_products(form, values);
        FOR_EACH (output, outputs)
            options.at[output_index * slide.dilation + phase] = output;
    }
    return pick(modulo(place, integer(period)), options);
}

static void lay_out_tiles(const Tiling *tiling, Tensor *tiles) {
    int rank = tiling->layer.rank;
    for (int i = 0; tiling->has_positions_outermost && i < 2 * rank; i++)
        tiles->layout.order[1 + i] = 1 + (i + rank) % (2 * rank);
    tiles->layout.is_fixed = true;
}

void apply_winograd(const void *choice) {
    Tiling tiling = *(const Tiling *)choice;
    if (tiling.removes_stride)
        tiling.layer = without_stride(&tiling.layer);
    const Layer *layer = &tiling.layer;

    cursor()->label = "winograd";
    Dims shape = tiled_shape(&tiling, count_input_tiles);
    dims_push(&shape, integer(layer->groups * layer->inputs));
    Tensor *inputs = map(shape, transformed_input(&tiling, index_over(shape), NO_DIMS));
    cursor()->label = "products";
    Tensor *products = multiply_tiles(&tiling, inputs);
    lay_out_tiles(&tiling, inputs);
    lay_out_tiles(&tiling, products);

    Dims o = layer->index;
    Dims at = dims_join(DIMS(o.at[0]), dims_from(o, layer->first_place));
    at = dims_join(dims_join(at, dims_filled(layer->rank, integer(0))),
                   dims_slice(o, 1, layer->first_place));
    become_map(layer->node, transformed_output(&tiling, products, at, 0));
}
