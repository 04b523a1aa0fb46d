// Winograd's minimal filtering for convolutions, as a rewrite of the graph. F(m, r)
// computes an m x m tile of outputs of an r x r filter from a tile of inputs of side m + r - 1,
// with one product for each of those and each pair of channels, instead of m^2 r^2:
//
//     inputs   = B^T d B     a map over tiles
//     products = the contraction of `inputs` with G g G^T over channels, at each of the positions
//     outputs  = A^T products A, a map that keeps the convolution's epilogue
#include "compiler/passes/graph/exactness.h"
#include "compiler/passes/passes.h"
#include "compiler/support/text.h"
#include "compiler/tensorlib/convolution.h"

enum { LARGEST_SIDE = 6 };
enum { CHANNEL = MAX_RANK, TAP_Y, TAP_X }; // a convolution's reduction axes

// Side 4 interpolates at 0, 1, -1 and infinity, and side 6 also at 2 and -2. Larger tiles lose too
// much accuracy.
typedef struct {
    int outputs, taps, side;
} Form;

static const Form forms[] = {{2, 3, 4}, {4, 3, 6}, {3, 4, 6}, {2, 5, 6}};

typedef Exprs Transform(Form form, Expr **x); // in one dimension

#define LIST_OF(...) copy_of(DIMS(__VA_ARGS__))

static Exprs copy_of(Dims values) {
    Exprs list = {0};
    for (int i = 0; i < values.rank; i++)
        PUSH(list, values.at[i]);
    return list;
}

static Expr *scaled_sum(double scale, Expr *a, Expr *b) {
    return multiply_add(a, like(a, scale), b);
}

static Exprs transform_input(Form form, Expr **d) {
    if (form.side == 4)
        return LIST_OF(sub(d[0], d[2]), add(d[1], d[2]), sub(d[2], d[1]), sub(d[1], d[3]));
    Expr *even4 = scaled_sum(-4, d[2], d[4]);
    Expr *odd4 = scaled_sum(-4, d[1], d[3]);
    Expr *even = sub(d[4], d[2]);
    Expr *odd = sub(d[3], d[1]);
    return LIST_OF(scaled_sum(4, sub(d[0], d[2]), even), add(even4, odd4), sub(even4, odd4),
                   scaled_sum(2, odd, even), scaled_sum(-2, odd, even),
                   scaled_sum(-4, odd, sub(d[5], d[3])));
}

// The filter as a polynomial, at one of the points.
static Expr *filter_at(Form form, Expr **g, double point, double scale) {
    Expr *value = g[form.taps - 1];
    for (int tap = form.taps - 2; tap >= 0; tap--)
        value = scaled_sum(point, value, g[tap]);
    return mul(value, like(value, scale));
}

static Exprs transform_weights(Form form, Expr **g) {
    Expr *last = g[form.taps - 1];
    if (form.side == 4)
        return LIST_OF(g[0], filter_at(form, g, 1, 0.5), filter_at(form, g, -1, 0.5), last);
    return LIST_OF(mul(g[0], like(g[0], 0.25)), filter_at(form, g, 1, -1.0 / 6),
                   filter_at(form, g, -1, -1.0 / 6), filter_at(form, g, 2, 1.0 / 24),
                   filter_at(form, g, -2, 1.0 / 24), last);
}

static Exprs transform_output(Form form, Expr **p) {
    Exprs outputs = {0};
    for (int i = 0; i < form.outputs; i++) {
        Op op = i % 2 ? OP_SUB : OP_ADD;
        Expr *value = binary(op, p[1], p[2]);
        if (form.side == 6)
            value = scaled_sum(1 << i, binary(op, p[3], p[4]), value);
        if (i == form.outputs - 1)
            value = binary(form.side == 6 ? OP_ADD : OP_SUB, value, p[form.side - 1]);
        PUSH(outputs, i ? value : add(value, p[0]));
    }
    return outputs;
}

// Element (y, x) of the 2-D transform of a tile.
static Expr *transform_tile(Transform *transform, Form form, Expr *tile[][LARGEST_SIDE], Expr *y,
                            Expr *x) {
    Expr *column[LARGEST_SIDE] = {0};
    for (int row = 0; row < form.side && tile[row][0]; row++)
        column[row] = pick(x, transform(form, tile[row]));
    return pick(y, transform(form, column));
}

// [batch, tile y, tile x, y, x, channels]
static Dims tiled_shape(const Node *conv, Form form, Expr *channels) {
    Dims shape = result_of(conv)->shape;
    return DIMS(shape.at[0], ceil_divide(shape.at[2], integer(form.outputs)),
                ceil_divide(shape.at[3], integer(form.outputs)), integer(form.side),
                integer(form.side), channels);
}

static Tensor *transformed_inputs(const Node *conv, Form form) {
    Dims image = result_of(conv)->shape;
    Dims shape = tiled_shape(conv, form, conv->extents.at[0]);
    Dims i = index_over(shape);
    Expr *tile[LARGEST_SIDE][LARGEST_SIDE] = {0};
    for (int y = 0; y < form.side; y++) {
        for (int x = 0; x < form.side; x++) {
            AxisValues at = {{i.at[0], NULL, plus(times(i.at[1], form.outputs), y),
                              plus(times(i.at[2], form.outputs), x), [CHANNEL] = i.at[5],
                              integer(0), integer(0)}};
            Expr *inside = both(less(at.at[2], plus(image.at[2], form.taps - 1)),
                                less(at.at[3], plus(image.at[3], form.taps - 1)));
            tile[y][x] = guard_loads(inside, substitute(conv->term, &at));
        }
    }
    return map(shape, transform_tile(transform_input, form, tile, i.at[3], i.at[4]));
}

// G g G^T for the products' index `i` and channel `channel`. Its first half is stored and shared.
static Expr *transformed_weights(const Node *conv, Form form, Dims i, Expr *channel) {
    Dims shape = DIMS(conv->extents.at[0], integer(form.side), integer(form.taps),
                      result_of(conv)->shape.at[1]);
    Dims j = index_over(shape);
    Expr *taps[LARGEST_SIDE] = {0};
    for (int y = 0; y < form.taps; y++)
        taps[y] = substitute(
            conv->factor, &(AxisValues){{NULL, j.at[3], [CHANNEL] = j.at[0], integer(y), j.at[2]}});
    Tensor *half = map(shape, pick(j.at[1], transform_weights(form, taps)));
    for (int x = 0; x < form.taps; x++)
        taps[x] = load(half, DIMS(channel, i.at[3], integer(x), i.at[5]));
    return pick(i.at[4], transform_weights(form, taps));
}

// Narrow weights stay as they are, with the output channels last, and each run transforms them.
static Expr *weights_to_transform(const Node *conv, Form form, Dims i, Expr *channel) {
    Dims shape = dims_join(conv->extents, DIMS(result_of(conv)->shape.at[1]));
    Dims j = index_over(shape);
    Tensor *filters = map(
        shape, substitute(conv->factor->args[0],
                          &(AxisValues){{NULL, j.at[3], [CHANNEL] = j.at[0], j.at[1], j.at[2]}}));
    make_weight(filters);
    Expr *taps[LARGEST_SIDE][LARGEST_SIDE] = {0};
    for (int y = 0; y < form.taps; y++)
        for (int x = 0; x < form.taps; x++)
            taps[y][x] =
                cast(TYPE_F32, load(filters, DIMS(channel, integer(y), integer(x), i.at[5])));
    return transform_tile(transform_weights, form, taps, i.at[3], i.at[4]);
}

static void rewrite_as_winograd(Node *conv, Form form) {
    cursor()->label = "winograd";
    Tensor *inputs = transformed_inputs(conv, form);
    cursor()->label = "products";

    Dims shape = tiled_shape(conv, form, result_of(conv)->shape.at[1]);
    Dims i = index_over(shape);
    Dims depth = DIMS(conv->extents.at[0]);
    Expr *channel = reduction_over(depth).at[0];
    bool stays_narrow = widens_factor(conv);
    Expr *weights =
        (stays_narrow ? weights_to_transform : transformed_weights)(conv, form, i, channel);
    Expr *data = load(inputs, dims_with(i, 5, channel));
    Tensor *products = contract(shape, depth, data, data);
    products->producer->factor = weights;
    products->producer->packs_at_run_time = stays_narrow;

    inputs->layout.is_fixed = products->layout.is_fixed = true;

    Dims o = index_over(result_of(conv)->shape);
    Expr *side = integer(form.outputs);
    Expr *tile[LARGEST_SIDE][LARGEST_SIDE] = {0};
    for (int y = 0; y < form.side; y++)
        for (int x = 0; x < form.side; x++)
            tile[y][x] = load(products, DIMS(o.at[0], divide(o.at[2], side), divide(o.at[3], side),
                                             integer(y), integer(x), o.at[1]));
    Expr *sum =
        transform_tile(transform_output, form, tile, modulo(o.at[2], side), modulo(o.at[3], side));
    become_map(conv, sum);
}

enum { LARGEST_STRIDE = 4 };

// The stride of an undilated 2-D convolution by a square, constant filter; 0 for any other node.
static int convolution_stride(const Node *node) {
    if (node->kind != NODE_CONTRACT || !node->convolution || node->term->type != TYPE_F32 ||
        result_of(node)->shape.rank != 4 || node->extents.rank != 3 ||
        node->extents.at[1] != node->extents.at[2] || column_axis(node) != 1 ||
        !reads_only_constants(node->factor) ||
        !dims_are_static(dims_insert(node->extents, 0, result_of(node)->shape.at[1])))
        return 0;
    const Window *window = &node->convolution->window;
    Expr *stride = window->strides.at[0];
    // An axis with one place, or one tap, has no variable to move along.
    unsigned sliding = 1U << 2 | 1U << 3 | 1U << TAP_Y | 1U << TAP_X;
    bool suits = stride == window->strides.at[1] && stride->hi <= LARGEST_STRIDE &&
                 is_value(element_count(window->dilations), 1) &&
                 (node->term->axes & sliding) == sliding;
    return suits ? (int)stride->lo : 0;
}

// A strided convolution is one of stride 1, with a smaller filter, on an image whose pixels each
// hold stride x stride of the original's.
static void remove_stride(Node *conv, int stride) {
    Dims image = result_of(conv)->shape;
    Expr *width = conv->extents.at[1];
    Expr *step = integer(stride);
    Expr *taps = ceil_divide(width, step);
    Dims phases = DIMS(step, step, conv->extents.at[0]);
    Dims shape = dims_join(
        DIMS(image.at[0], add(image.at[2], plus(taps, -1)), add(image.at[3], plus(taps, -1))),
        phases);
    Dims i = index_over(shape);
    Expr *inside = boolean(true);
    for (int axis = 0; axis < 2; axis++)
        inside = both(inside, less(add(times(i.at[1 + axis], stride), i.at[3 + axis]),
                                   add(times(plus(image.at[2 + axis], -1), stride), width)));
    AxisValues source = {{i.at[0], NULL, i.at[1], i.at[2], [CHANNEL] = i.at[5], i.at[3], i.at[4]}};
    Tensor *regrouped = map(shape, guard_loads(inside, substitute(conv->term, &source)));
    regrouped->layout.is_fixed = true;

    conv->extents = DIMS(element_count(phases), taps, taps);
    Dims o = index_over(image);
    Dims k = reduction_over(conv->extents);
    Dims phase = unflatten_index(k.at[0], phases);
    conv->term = load(
        regrouped, dims_join(DIMS(o.at[0], add(o.at[2], k.at[1]), add(o.at[3], k.at[2])), phase));
    AxisValues tap = {{[CHANNEL] = phase.at[2],
                       add(times(k.at[1], stride), phase.at[0]),
                       add(times(k.at[2], stride), phase.at[1])}};
    Expr *is_real = both(less(tap.at[TAP_Y], width), less(tap.at[TAP_X], width));
    conv->factor = choose_guarded(is_real, substitute(conv->factor, &tap), like(conv->factor, 0));
}

// A form with one output stands for the direct algorithm.
static double estimate_cycles(const Node *conv, Form form, int64_t inputs, const Machine *machine) {
    const CostModel *costs = &machine->costs;
    Dims shape = result_of(conv)->shape;
    double tiles = typical_count(dims_slice(tiled_shape(conv, form, shape.at[1]), 0, 3));
    int positions = form.side * form.side;
    int64_t outputs = shape.at[1]->lo;
    bool is_direct = form.outputs == 1;
    double cycles = costs->product_cycles(machine, (int64_t)tiles, outputs,
                                          is_direct ? positions * inputs : inputs);
    double arithmetic = cycles * (is_direct ? 1 : positions);
    // Weights stream in from memory while the arithmetic runs, though never quite for free.
    double weight_bytes = (double)(positions * inputs * outputs) * sizeof(float);
    double streaming = weight_bytes / costs->memory_bytes_per_cycle;
    cycles = MAX(arithmetic, streaming) + 0.3 * MIN(arithmetic, streaming);
    if (is_direct)
        return cycles;
    double output_vectors = (double)ceil_quotient(outputs, machine->lanes);
    double vectors = (double)ceil_quotient(inputs, machine->lanes) + output_vectors;
    cycles += tiles * positions * vectors * costs->data_transform_cycles;
    if (widens_factor(conv))
        cycles += (double)(positions * inputs) * output_vectors * costs->weight_transform_cycles;
    double added_share = 1 - (double)(form.taps * form.taps) / positions;
    return cycles + added_share * weight_bytes * costs->weight_byte_cycles;
}

typedef struct {
    const Machine *machine;
    Table exact; // the products that have to stay direct
} Chooser;

static bool choose_algorithm(Node *node, void *context) {
    const Chooser *chooser = context;
    const Machine *machine = chooser->machine;
    int stride = convolution_stride(node);
    if (stride && table_get(&chooser->exact, result_of(node)))
        return true;
    // Narrow weights are transformed in each run, which takes a plain load of them.
    if (!stride || (widens_factor(node) && (stride > 1 || node->factor->op != OP_CAST ||
                                            node->factor->args[0]->type == TYPE_U4)))
        return true;
    int width = (int)MIN(node->extents.at[1]->lo, (int64_t)LARGEST_STRIDE * LARGEST_SIDE);
    int64_t channels = node->extents.at[0]->lo;
    int64_t regrouped = channels * stride * stride;
    double regrouping =
        stride > 1 ? (double)regrouped * typical_count(dims_remove(result_of(node)->shape, 1)) : 0;
    double least = estimate_cycles(node, (Form){1, width, width}, channels, machine);
    const Form *best = NULL;
    for (const Form *form = forms; form < forms + COUNT_OF(forms); form++) {
        double cycles = form->taps == ceil_quotient(width, stride)
                            ? regrouping + estimate_cycles(node, *form, regrouped, machine)
                            : least;
        best = cycles < least ? form : best;
        least = MIN(cycles, least);
    }
    if (best && stride > 1)
        remove_stride(node, stride);
    if (best)
        rewrite_as_winograd(node, *best);
    return true;
}

void choose_winograd(Graph *graph, const PassSettings *settings) {
    visit_nodes(graph->body, choose_algorithm,
                &(Chooser){settings->machine, find_exact_products(graph)});
    inline_views(graph);
}
