// Winograd's minimal filtering for 3x3 convolutions of stride 1, as a rewrite of the graph. F(m, 3)
// computes an m x m tile of outputs with (m + 2)^2 products per channel pair instead of 9 m^2:
//
//     inputs   = B^T d B     a map over tiles
//     products = the contraction of `inputs` with G g G^T over channels, at each of the positions
//     outputs  = A^T products A, a map that keeps the convolution's epilogue
#include "passes/passes.h"
#include "passes/tile.h"
#include "support/text.h"

enum { LARGEST_SIDE = 6 };
enum { CHANNEL = MAX_RANK, TAP_Y, TAP_X }; // a convolution's reduction axes

// A 1-D transform for F(m, 3).
typedef Exprs Transform(int m, Expr **x);

#define EXPRS(...) copy_of(DIMS(__VA_ARGS__))

static Exprs copy_of(Dims values) {
    Exprs list = {0};
    for (int i = 0; i < values.rank; i++)
        PUSH(list, values.at[i]);
    return list;
}

static Expr *scaled_sum(double scale, Expr *a, Expr *b) {
    return multiply_add(a, like(a, scale), b);
}

static Exprs transform_input(int m, Expr **d) {
    if (m == 2)
        return EXPRS(sub(d[0], d[2]), add(d[1], d[2]), sub(d[2], d[1]), sub(d[1], d[3]));
    Expr *even4 = scaled_sum(-4, d[2], d[4]);
    Expr *odd4 = scaled_sum(-4, d[1], d[3]);
    Expr *even = sub(d[4], d[2]);
    Expr *odd = sub(d[3], d[1]);
    return EXPRS(scaled_sum(4, sub(d[0], d[2]), even), add(even4, odd4), sub(even4, odd4),
                 scaled_sum(2, odd, even), scaled_sum(-2, odd, even),
                 scaled_sum(-4, odd, sub(d[5], d[3])));
}

static Exprs transform_weights(int m, Expr **g) {
    Expr *ends = add(g[0], g[2]);
    Expr *scale = like(g[0], m == 2 ? 0.5 : -1.0 / 6);
    Expr *sum = mul(add(ends, g[1]), scale);
    Expr *difference = mul(scaled_sum(-1, g[1], ends), scale);
    if (m == 2)
        return EXPRS(g[0], sum, difference, g[2]);
    Expr *weighted = scaled_sum(4, g[2], g[0]);
    Expr *small = like(g[0], 1.0 / 24);
    return EXPRS(mul(g[0], like(g[0], 0.25)), sum, difference,
                 mul(scaled_sum(2, g[1], weighted), small),
                 mul(scaled_sum(-2, g[1], weighted), small), g[2]);
}

static Exprs transform_output(int m, Expr **p) {
    Expr *sum = add(p[1], p[2]);
    Expr *difference = sub(p[1], p[2]);
    if (m == 2)
        return EXPRS(add(p[0], sum), sub(difference, p[3]));
    Expr *far_sum = add(p[3], p[4]);
    Expr *far_difference = sub(p[3], p[4]);
    return EXPRS(add(add(p[0], sum), far_sum), scaled_sum(2, far_difference, difference),
                 scaled_sum(4, far_sum, sum), add(scaled_sum(8, far_difference, difference), p[5]));
}

// Element (y, x) of the 2-D transform of a tile.
static Expr *transform_tile(Transform *transform, int m, Expr *tile[][LARGEST_SIDE], Expr *y,
                            Expr *x) {
    Expr *column[LARGEST_SIDE];
    for (int row = 0; row < m + 2; row++)
        column[row] = pick(x, transform(m, tile[row]));
    return pick(y, transform(m, column));
}

// [batch, tile y, tile x, y, x, channels]
static Dims tiled_shape(const Node *conv, int m, Expr *channels) {
    Dims shape = result_of(conv)->shape;
    return DIMS(shape.at[0], ceil_divide(shape.at[2], integer(m)),
                ceil_divide(shape.at[3], integer(m)), integer(m + 2), integer(m + 2), channels);
}

static Tensor *transformed_inputs(const Node *conv, int m) {
    Dims image = result_of(conv)->shape;
    Dims shape = tiled_shape(conv, m, conv->extents.at[0]);
    Dims i = index_over(shape);
    Expr *tile[LARGEST_SIDE][LARGEST_SIDE];
    for (int y = 0; y < m + 2; y++) {
        for (int x = 0; x < m + 2; x++) {
            AxisValues at = {{i.at[0], NULL, plus(times(i.at[1], m), y),
                              plus(times(i.at[2], m), x), [CHANNEL] = i.at[5], integer(0),
                              integer(0)}};
            Expr *inside =
                both(less(at.at[2], plus(image.at[2], 2)), less(at.at[3], plus(image.at[3], 2)));
            tile[y][x] = guard_loads(inside, substitute(conv->term, &at));
        }
    }
    return map(shape, transform_tile(transform_input, m, tile, i.at[3], i.at[4]));
}

// G g G^T for the products' index `i` and channel `channel`. The first half is stored, to be
// shared.
static Expr *transformed_weights(const Node *conv, int m, Dims i, Expr *channel) {
    Dims shape =
        DIMS(conv->extents.at[0], integer(m + 2), integer(3), result_of(conv)->shape.at[1]);
    Dims j = index_over(shape);
    Expr *taps[3];
    for (int y = 0; y < 3; y++)
        taps[y] = substitute(
            conv->factor, &(AxisValues){{NULL, j.at[3], [CHANNEL] = j.at[0], integer(y), j.at[2]}});
    Tensor *half = map(shape, pick(j.at[1], transform_weights(m, taps)));
    for (int x = 0; x < 3; x++)
        taps[x] = load(half, DIMS(channel, i.at[3], integer(x), i.at[5]));
    return pick(i.at[4], transform_weights(m, taps));
}

static void rewrite_as_winograd(Node *conv, int m) {
    cursor()->label = "winograd_input";
    Tensor *inputs = transformed_inputs(conv, m);
    cursor()->label = "winograd_products";
    Dims shape = tiled_shape(conv, m, result_of(conv)->shape.at[1]);
    Dims i = index_over(shape);
    Dims depth = DIMS(conv->extents.at[0]);
    Expr *channel = reduction_over(depth).at[0];
    Expr *weights = transformed_weights(conv, m, i, channel);
    Expr *data = load(inputs, dims_with(i, 5, channel));
    Tensor *products = contract(shape, depth, data, data);
    products->producer->factor = weights;
    inputs->has_fixed_order = products->has_fixed_order = true;

    Dims o = index_over(result_of(conv)->shape);
    Expr *side = integer(m);
    Expr *tile[LARGEST_SIDE][LARGEST_SIDE];
    for (int y = 0; y < m + 2; y++)
        for (int x = 0; x < m + 2; x++)
            tile[y][x] = load(products, DIMS(o.at[0], divide(o.at[2], side), divide(o.at[3], side),
                                             integer(y), integer(x), o.at[1]));
    Expr *sum =
        transform_tile(transform_output, m, tile, modulo(o.at[2], side), modulo(o.at[3], side));
    *conv = (Node){.kind = NODE_MAP,
                   .region = conv->region,
                   .label = conv->label,
                   .origins = conv->origins,
                   .results = conv->results,
                   .value = replace(conv->value, accumulator(TYPE_F32), sum)};
}

// Whether the data depend on an output axis and a tap only through their sum.
static bool slides(const Node *node, int axis, int tap) {
    Expr *place = axis_variable(axis, result_of(node)->shape.at[axis]);
    AxisValues moved = {0};
    moved.at[axis] = add(place, axis_variable(tap, integer(3)));
    moved.at[tap] = integer(0);
    return is_value(node->extents.at[tap - MAX_RANK], 3) && uses_axis(node->term, axis) &&
           !uses_axis(node->factor, axis) && substitute(node->term, &moved) == node->term;
}

static bool is_3x3_convolution(const Node *node) {
    return node->kind == NODE_CONTRACT && node->term->type == TYPE_F32 &&
           result_of(node)->shape.rank == 4 && node->extents.rank == 3 && column_axis(node) == 1 &&
           !uses_axis(node->factor, 0) && slides(node, 2, TAP_Y) && slides(node, 3, TAP_X) &&
           reads_only_constants(node->factor);
}

// Estimated cycles for F(m, 3), or for the direct form if m is 1.
static double estimate_cycles(const Node *conv, int m, const Machine *machine) {
    Dims shape = result_of(conv)->shape;
    Dims tiled = tiled_shape(conv, m, shape.at[1]);
    double tiles = typical_count(dims_slice(tiled, 0, 3));
    double positions = (m + 2) * (m + 2);
    int64_t inputs = conv->extents.at[0]->lo;
    int64_t outputs = shape.at[1]->lo;
    RegisterTile tile = best_register_tile(machine, machine->lanes, (int64_t)tiles, outputs,
                                           m == 1 ? 9 * inputs : inputs);
    double arithmetic = tile.cycles * (m == 1 ? 1 : positions);
    // Weights stream in from memory while the arithmetic runs, though never quite for free.
    double streaming =
        positions * (double)(inputs * outputs) * sizeof(float) / MEMORY_BYTES_PER_CYCLE;
    double vectors =
        (double)(ceil_quotient(inputs, machine->lanes) + ceil_quotient(outputs, machine->lanes));
    double transforms = m == 1 ? 0 : tiles * positions * vectors * 4;
    return MAX(arithmetic, streaming) + 0.3 * MIN(arithmetic, streaming) + transforms;
}

static bool choose_algorithm(Node *node, void *machine) {
    if (!is_3x3_convolution(node) ||
        !dims_are_static(DIMS(node->extents.at[0], result_of(node)->shape.at[1])))
        return true;
    int best = 1;
    for (int m = 2; m <= 4; m += 2)
        if (estimate_cycles(node, m, machine) < estimate_cycles(node, best, machine))
            best = m;
    if (best > 1)
        rewrite_as_winograd(node, best);
    return true;
}

void choose_algorithms(Graph *graph, const Machine *machine) {
    visit_nodes(graph->body, choose_algorithm, (void *)machine);
    inline_views(graph);
}
