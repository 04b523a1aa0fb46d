// Other ways to cut a convolution into products, for shapes that one contraction serves badly. This
// runs first of all passes, so that the new products are quantised and fused like any other.
#include "compiler/passes/passes.h"
#include "compiler/tensorlib/convolution.h"

// ---- Windows that mostly cover padding, as widely dilated ones do
//
// Each tap is a pointwise convolution of its own, over just the pixels that it meets.

typedef struct {
    Dims tap;
    Dims first, count; // of the outputs for which it lies in the input
} Reach;

typedef LIST(Reach) Reaches;

static Reach reach_of(const Window *window, Dims tap) {
    Reach reach = {tap};
    Dims start = input_position(window, dims_filled(tap.rank, integer(0)), tap);
    for (int axis = 0; axis < tap.rank; axis++) {
        Expr *stride = window->strides.at[axis];
        Expr *first = maximum(ceil_divide(negate(start.at[axis]), stride), integer(0));
        Expr *stop = minimum(ceil_divide(sub(window->input.at[axis], start.at[axis]), stride),
                             window->output.at[axis]);
        dims_push(&reach.first, first);
        dims_push(&reach.count, maximum(sub(stop, first), integer(0)));
    }
    return reach;
}

// Empty if the ordinary form is as good. Without dilation, that may become Winograd's.
static Reaches sparse_reaches(const Tensor *weights, const Window *window) {
    enum { FEWEST_CHANNELS = 16, MOST_TAPS = 128, MOST_PRODUCTS = 12 };
    Reaches reaches = {0};
    Expr *taps = element_count(window->kernel);
    if (!is_constant(taps) || taps->lo > MOST_TAPS || !dims_are_static(window->input) ||
        weights->shape.at[1]->lo < FEWEST_CHANNELS)
        return reaches;
    double useful = 0;
    for (int64_t i = 0; i < taps->lo; i++) {
        Reach reach = reach_of(window, unflatten_index(integer(i), window->kernel));
        if (is_value(element_count(reach.count), 0))
            continue;
        useful += typical_count(reach.count);
        PUSH(reaches, reach);
    }
    double share = is_value(element_count(window->dilations), 1) ? 0.4 : 0.7;
    bool pays = useful < share * (double)taps->lo * typical_count(window->output);
    return pays && reaches.count <= MOST_PRODUCTS ? reaches : (Reaches){0};
}

static bool is_mostly_padding(const Convolution *it) {
    return sparse_reaches(it->weights, &it->window).count > 0;
}

static Tensor *tap_by_tap(Tensor *x, Tensor *weights, const Window *window, Expr *groups) {
    Reaches reaches = sparse_reaches(weights, window);
    Dims shape = dims_join(DIMS(x->shape.at[0], weights->shape.at[0]), window->output);
    Expr *sum = NULL;
    FOR_EACH (reach, reaches) {
        Window inner = pointwise_window(reach.count);
        Dims met = dims_join(dims_slice(x->shape, 0, 2), reach.count);
        Dims filter = dims_join(dims_slice(weights->shape, 0, 2), inner.kernel);
        Dims place = dims_from(index_over(met), 2);
        Dims at = index_over(shape);
        for (int axis = 0; axis < place.rank; axis++) {
            place.at[axis] = add(place.at[axis], reach.first.at[axis]);
            at.at[2 + axis] = sub(at.at[2 + axis], reach.first.at[axis]);
        }
        Tensor *pixels = map(met, load(x, dims_join(dims_slice(index_over(met), 0, 2),
                                                    input_position(window, place, reach.tap))));
        Tensor *matrix =
            map(filter, load(weights, dims_join(dims_slice(index_over(filter), 0, 2), reach.tap)));
        Tensor *part = direct_convolution(pixels, matrix, &inner, groups);
        Expr *term = load_if(index_within(at, part->shape), part, at);
        sum = sum ? add(sum, term) : term;
    }
    return map(shape, sum);
}

// ---- Wide windows with few output channels, such as an image's colours
//
// The channels would fill only part of a vector. So the taps along the last axis count as channels
// too, and each output then adds up its share of its neighbours' results.

static bool has_few_outputs(const Convolution *it) {
    enum { FEW = 4, WIDE = 5, DEEP = 32 };
    const Window *window = &it->window;
    int last = window->kernel.rank - 1;
    Dims shape = it->weights->shape;
    return is_value(it->groups, 1) && dims_are_static(shape) && shape.at[0]->lo > 1 &&
           shape.at[0]->lo <= FEW && window->kernel.at[last]->lo >= WIDE &&
           is_value(window->strides.at[last], 1) &&
           element_count(dims_slice(shape, 1, 2 + last))->lo >= DEEP;
}

static Tensor *taps_as_channels(Tensor *x, Tensor *weights, const Window *window, Expr *groups) {
    int last = window->kernel.rank - 1;
    Expr *channels = weights->shape.at[0];
    Dims taps = dims_from(window->kernel, last);
    Window inner = *window;
    inner.kernel.at[last] = integer(1);
    inner.before.at[last] = inner.after.at[last] = integer(0);
    inner.output.at[last] = inner.input.at[last];
    Dims filter = dims_join(DIMS(mul(taps.at[0], channels), weights->shape.at[1]), inner.kernel);
    Dims source = index_over(filter);
    source.at[2 + last] = divide(source.at[0], channels);
    source.at[0] = modulo(source.at[0], channels);
    Tensor *parts = direct_convolution(x, map(filter, load(weights, source)), &inner, groups);

    Dims shape = dims_join(DIMS(x->shape.at[0], channels), window->output);
    Dims i = index_over(shape);
    Expr *tap = reduction_over(taps).at[0];
    i.at[1] = add(mul(tap, channels), i.at[1]);
    i.at[2 + last] =
        sub(add(i.at[2 + last], mul(tap, window->dilations.at[last])), window->before.at[last]);
    return reduce(OP_ADD, shape, taps,
                  load_if(within(i.at[2 + last], inner.input.at[last]), parts, i));
}

// A convolution takes the first form that suits it, or else stays as it is.
static const struct {
    bool (*suits)(const Convolution *it);
    Tensor *(*build)(Tensor *x, Tensor *weights, const Window *window, Expr *groups);
} forms[] = {
    {is_mostly_padding, tap_by_tap},
    {has_few_outputs, taps_as_channels},
};

static bool choose_form(Node *node, void *context) {
    (void)context;
    const Convolution *it = node->kind == NODE_CONTRACT ? node->convolution : NULL;
    for (int i = 0; it && i < COUNT_OF(forms); i++) {
        if (!forms[i].suits(it))
            continue;
        Tensor *sums = forms[i].build(it->x, it->weights, &it->window, it->groups);
        become_map(node, element(reshape(sums, result_of(node)->shape)));
        node->label = NULL;
        break;
    }
    return true;
}

void choose_convolution_forms(Graph *graph) {
    visit_nodes(graph->body, choose_form, NULL);
    prune(graph);
}
