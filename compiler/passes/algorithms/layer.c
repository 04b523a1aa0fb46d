// The node's `term` reads the input for a place and a tap, through whatever views were inlined. So
// the input at some position is the term at a place and a tap that meet there.
#include "compiler/passes/algorithms/layer.h"

#include "compiler/passes/access.h"
#include "compiler/tensorlib/convolution.h"

enum { CHANNEL = MAX_RANK, FIRST_TAP }; // a convolution's reduction axes

static bool describe_slide(const Window *window, int axis, Expr *places, Slide *slide) {
    enum { LARGEST = 1 << 12 };
    Expr *taps = window->kernel.at[axis];
    Dims sizes = DIMS(taps, window->strides.at[axis], window->dilations.at[axis]);
    if (!dims_are_static(sizes) || typical_count(sizes) > LARGEST || taps->lo < 1 || places->hi < 1)
        return false;
    // With one tap or one place, only the other has a variable, and it takes single steps.
    *slide = (Slide){places, (int)taps->lo, 1, 1};
    if (taps->lo == 1 || is_value(places, 1))
        return true;
    slide->stride = (int)sizes.at[1]->lo;
    slide->dilation = (int)sizes.at[2]->lo;
    // If the taps' windows do not meet, the term's indices may have been simplified on that basis.
    return slide->stride == 1 ? places->hi > slide->dilation
                              : slide->dilation == 1 && slide->taps >= slide->stride;
}

bool as_layer(Node *node, Layer *layer) {
    const Convolution *it = node->kind == NODE_CONTRACT ? node->convolution : NULL;
    if (!it || node->term->type != TYPE_F32 ||
        (!reads_only_constants(node->factor) &&
         (node->factor->op != OP_LOAD || selector_of(node->factor))))
        return false;
    Dims shape = it->shape;
    AxisValues inverse = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        const Expr *at = it->index.at[axis];
        if (is_variable(at, VARIABLE_AXIS))
            inverse.at[at->variable->position] = index_over(shape).at[axis];
        else if (!is_value(shape.at[axis], 1))
            return false;
    }
    int rank = it->window.kernel.rank;
    int first = shape.rank - rank;
    if (rank > MOST_SPATIAL_AXES || !is_variable(it->index.at[first - 1], VARIABLE_AXIS) ||
        column_axis(node) != it->index.at[first - 1]->variable->position ||
        !dims_are_static(dims_join(node->extents, dims_slice(shape, 1, first))) ||
        !dims_equal(node->extents, dims_from(it->weights->shape, 1)))
        return false;
    *layer = (Layer){.node = node,
                     .shape = shape,
                     .index = it->index,
                     .term = substitute(node->term, &inverse),
                     .factor = substitute(node->factor, &inverse),
                     .value = substitute(node->value, &inverse),
                     .groups = first > 2 ? shape.at[1]->lo : 1,
                     .inputs = node->extents.at[0]->lo,
                     .outputs = shape.at[first - 1]->lo,
                     .rank = rank,
                     .first_place = first};
    for (int axis = 0; axis < rank; axis++)
        if (!describe_slide(&it->window, axis, shape.at[first + axis], &layer->along[axis]))
            return false;
    return layer->groups && layer->inputs && layer->outputs;
}

Expr *covered_extent(Slide slide) {
    return plus(times(plus(slide.places, -1), slide.stride),
                (int64_t)(slide.taps - 1) * slide.dilation + 1);
}

Expr *layer_input(const Layer *layer, Expr *batch, Expr *group, Expr *input, Dims position) {
    AxisValues at = {{batch, group, [CHANNEL] = input}};
    Expr *inside = boolean(true);
    for (int axis = 0; axis < layer->rank; axis++) {
        Slide slide = layer->along[axis];
        Expr *place = position.at[axis];
        Expr *stride = integer(slide.stride);
        at.at[layer->first_place + axis] = divide(place, stride);
        at.at[FIRST_TAP + axis] = is_value(slide.places, 1) ? place : modulo(place, stride);
        inside = both(inside, less(place, covered_extent(slide)));
    }
    return guard_loads(inside, substitute(layer->term, &at));
}

Expr *layer_weight(const Layer *layer, Expr *group, Expr *output, Expr *input, Dims tap) {
    AxisValues at = {{NULL, group, [CHANNEL] = input}};
    at.at[layer->first_place - 1] = output;
    Expr *exists = boolean(true);
    for (int axis = 0; axis < layer->rank; axis++) {
        at.at[FIRST_TAP + axis] = tap.at[axis];
        exists = both(exists, less(tap.at[axis], integer(layer->along[axis].taps)));
    }
    return choose_guarded(exists, substitute(layer->factor, &at), like(layer->factor, 0));
}

Layer sizes_without_stride(const Layer *layer) {
    Layer plain = *layer;
    for (Slide *slide = plain.along; slide < plain.along + plain.rank; slide++) {
        plain.inputs *= slide->stride;
        slide->taps = (int)ceil_quotient(slide->taps, slide->stride);
        slide->stride = 1;
    }
    return plain;
}

Layer without_stride(const Layer *layer) {
    Layer plain = sizes_without_stride(layer);
    int rank = layer->rank;
    Dims result = layer->shape;
    Dims image = DIMS(result.at[0]);
    Dims channel = {0}; // what a new channel counts: the phases, and the old channel
    Dims extents = DIMS(integer(plain.inputs));
    for (int axis = 0; axis < rank; axis++) {
        dims_push(&image, covered_extent(plain.along[axis]));
        dims_push(&channel, integer(layer->along[axis].stride));
        dims_push(&extents, integer(plain.along[axis].taps));
    }
    dims_push(&channel, integer(layer->inputs));
    dims_push(&image, integer(layer->groups));

    Dims shape = dims_join(image, channel);
    Dims i = index_over(shape), o = index_over(result), k = reduction_over(extents);
    Dims digits = unflatten_index(k.at[0], channel);
    Dims position = {0}, place = DIMS(o.at[0]), tap = {0};
    for (int axis = 0; axis < rank; axis++) {
        Slide slide = layer->along[axis];
        dims_push(&position, add(times(i.at[1 + axis], slide.stride), i.at[image.rank + axis]));
        dims_push(&place,
                  add(o.at[layer->first_place + axis], times(k.at[1 + axis], slide.dilation)));
        dims_push(&tap, add(times(k.at[1 + axis], slide.stride), digits.at[axis]));
    }
    Tensor *regrouped =
        map(shape, layer_input(layer, i.at[0], i.at[1 + rank], i.at[shape.rank - 1], position));
    regrouped->layout.is_fixed = true;
    Expr *group = layer->groups > 1 ? o.at[1] : integer(0);
    dims_push(&place, group);
    plain.term = load(regrouped, dims_join(place, digits));
    plain.factor = layer_weight(layer, group, o.at[layer->first_place - 1], digits.at[rank], tap);
    return plain;
}
