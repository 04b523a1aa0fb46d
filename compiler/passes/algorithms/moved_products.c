// A product that only mixes channels, such as a 1x1 convolution, commutes with any linear step that
// only mixes places. So it moves to where there are fewest places: before an upsampling, or after
// an average. On its way back it splits at a concatenation, and merges with an earlier product.
// This runs before views are inlined, while each node still does one thing.
#include "compiler/passes/graph/exactness.h"
#include "compiler/passes/graph/hidden.h"
#include "compiler/passes/passes.h"

// Costs count multiply-adds. A map takes about so many for each element that it stores.
enum { MAP_COST = 16 };

typedef struct {
    Tensor *tensor;
    int axis;
} Channels;

static Expr *count_channels(Channels it) {
    return it.tensor->shape.at[it.axis];
}

static double count_places(Channels it) {
    return typical_count(dims_remove(it.tensor->shape, it.axis));
}

// Narrow weights have to stay as they are.
static bool is_float32_literal(const Expr *e) {
    while (e->op == OP_LOAD && e->tensor->is_constant && e->tensor->producer &&
           e->tensor->producer->kind == NODE_MAP)
        e = e->tensor->producer->value;
    return e->op == OP_LOAD && e->type == TYPE_F32 && e->tensor->is_constant &&
           !e->tensor->producer;
}

typedef struct {
    Table users, exact, hidden;
} Survey;

// The data of a product that may move, or none.
static Channels mixed_channels(const Survey *survey, const Node *node) {
    if (node->kind != NODE_CONTRACT || !is_float32_literal(node->factor) ||
        node->term->op != OP_LOAD || node->value != accumulator(TYPE_F32) ||
        result_of(node)->is_constant || table_get(&survey->exact, result_of(node)) ||
        !reads_only_hidden(&survey->hidden, node->term))
        return (Channels){0};
    int axis = column_axis(node);
    Dims shape = result_of(node)->shape;
    Tensor *data = node->term->tensor;
    Expr *depth = element_count(node->extents);
    bool is_plain =
        axis >= 0 && node->factor->axes == (1U << axis | 1U << MAX_RANK) &&
        reads_only_constants(node->factor) && dims_are_static(DIMS(depth, shape.at[axis])) &&
        dims_equal(data->shape, dims_with(shape, axis, depth)) &&
        node->term ==
            load(data, dims_with(index_over(shape), axis, axis_variable(MAX_RANK, depth)));
    return is_plain ? (Channels){data, axis} : (Channels){0};
}

// [inputs, outputs]
static Tensor *weights_of(const Node *product) {
    int axis = column_axis(product);
    Dims shape = DIMS(product->extents.at[0], result_of(product)->shape.at[axis]);
    AxisValues at = {{[MAX_RANK] = index_over(shape).at[0]}};
    at.at[axis] = index_over(shape).at[1];
    return map(shape, substitute(product->factor, &at));
}

static Tensor *multiply(Channels data, Tensor *weights) {
    Dims shape = dims_with(data.tensor->shape, data.axis, weights->shape.at[1]);
    Dims depth = DIMS(count_channels(data));
    Dims i = index_over(shape);
    Expr *k = reduction_over(depth).at[0];
    return contract(shape, depth, load(data.tensor, dims_with(i, data.axis, k)),
                    load(weights, DIMS(k, i.at[data.axis])));
}

// ---- Steps that only mix places

// Whether `e` is a weighted sum of one tensor's elements, all in the given channel and with the
// same weights in each. It notes that tensor in `source`.
static bool mixes_places(Expr *e, Expr *channel, Channels *source) {
    int position = channel->variable->position;
    if (e->op == OP_ADD)
        return mixes_places(e->args[0], channel, source) &&
               mixes_places(e->args[1], channel, source);
    if (e->op == OP_MUL) {
        int linear = uses_axis(e->args[1], position);
        return !uses_axis(e->args[!linear], position) &&
               mixes_places(e->args[linear], channel, source);
    }
    int uses = 0, axis = -1;
    for (int i = 0; e->op == OP_LOAD && i < e->count; i++) {
        uses += uses_axis(e->args[i], position);
        axis = e->args[i] == channel ? i : axis;
    }
    if (uses != 1 || axis < 0 || !is_value(e->tensor->shape.at[axis], channel->hi + 1) ||
        (source->tensor && (source->tensor != e->tensor || source->axis != axis)))
        return false;
    *source = (Channels){e->tensor, axis};
    return true;
}

// The same sum, of another tensor with other channels.
static Expr *mix_places_of(Expr *e, int position, Channels other) {
    if (!uses_axis(e, position))
        return e;
    if (e->op != OP_LOAD)
        return binary(e->op, mix_places_of(e->args[0], position, other),
                      mix_places_of(e->args[1], position, other));
    Expr *channel = axis_variable(position, count_channels(other));
    return load_if(load_guard(e), other.tensor, dims_with(load_index(e), other.axis, channel));
}

static bool is_never_larger(const Tensor *a, const Tensor *b) {
    return is_true(at_most(element_count(a->shape), element_count(b->shape)));
}

// ---- Backwards

// A way to get the product of some data with weights: directly, or from those of its sources.
typedef struct Route Route;
struct Route {
    Channels data;
    Tensor *(*build)(const Route *route, Tensor *weights);
    double cost;
    LIST(const Route *) sources;
};

typedef struct {
    const Survey *survey;
    const Region *region;
    double outputs;
    int steps_left;
} Search;

static Tensor *follow(const Route *route, Tensor *weights) {
    return route->build(route, weights);
}

static Tensor *build_directly(const Route *route, Tensor *weights) {
    return multiply(route->data, weights);
}

static Tensor *build_before_map(const Route *route, Tensor *weights) {
    Channels data = route->data;
    const Route *source = route->sources.at[0];
    Channels product = {follow(source, weights), source->data.axis};
    return map(dims_with(data.tensor->shape, data.axis, count_channels(product)),
               mix_places_of(data.tensor->producer->value, data.axis, product));
}

// Which operand of a map's sum is a constant for each channel, if the other is a whole tensor.
static int bias_position(Channels data) {
    Expr *value = data.tensor->producer->value;
    for (int i = 0; value->op == OP_ADD && i < 2; i++)
        if (value->args[i]->axes == 1U << data.axis && reads_only_constants(value->args[i]) &&
            copied_by(value->args[!i], data.tensor->shape))
            return i;
    return -1;
}

static Tensor *build_before_bias(const Route *route, Tensor *weights) {
    Channels data = route->data;
    Dims line = DIMS(count_channels(data));
    Expr *bias = data.tensor->producer->value->args[bias_position(data)];
    Tensor *biases = map(line, substitute_axis(bias, data.axis, index_over(line).at[0]));
    biases = multiply((Channels){biases, 0}, weights);
    Tensor *product = follow(route->sources.at[0], weights);
    Dims i = index_over(product->shape);
    return map(product->shape, add(load(product, i), load(biases, DIMS(i.at[data.axis]))));
}

static Tensor *build_merged(const Route *route, Tensor *weights) {
    return follow(route->sources.at[0],
                  multiply((Channels){weights_of(route->data.tensor->producer), 1}, weights));
}

static Tensor *build_by_parts(const Route *route, Tensor *weights) {
    Expr *start = integer(0), *sum = NULL;
    Dims result = dims_with(route->data.tensor->shape, route->data.axis, weights->shape.at[1]);
    FOR_EACH (source, route->sources) {
        Dims shape = dims_with(weights->shape, 0, count_channels(source->data));
        Dims i = index_over(shape);
        Tensor *share = map(shape, load(weights, DIMS(add(start, i.at[0]), i.at[1])));
        Expr *part = load(follow(source, share), index_over(result));
        sum = sum ? add(sum, part) : part;
        start = add(start, shape.at[0]);
    }
    return map(result, sum);
}

static const Route *best_route(Search search, Channels data);

static void add_source(Route *route, Search search, Channels source) {
    PUSH(route->sources, best_route(search, source));
    route->cost += LAST(route->sources)->cost;
}

static Route through_concat(Search search, Channels data) {
    Tensors pieces = data.tensor->producer->operands;
    Route route = {data, build_by_parts,
                   (pieces.count - 1) * MAP_COST * count_places(data) * search.outputs};
    FOR_EACH (piece, pieces) {
        Tensor *part = source_of_copy(piece);
        Expr *channels = piece->shape.at[data.axis];
        if (!part || !is_constant(channels) || !channels->lo || channels == count_channels(data) ||
            pieces.count > MOST_OPERANDS)
            return (Route){0};
        add_source(&route, search, (Channels){part, data.axis});
    }
    return route;
}

static Route through_map(Search search, Channels data) {
    Expr *value = data.tensor->producer->value;
    Route route = {
        data, .cost = value->op == OP_LOAD ? 0 : MAP_COST * count_places(data) * search.outputs};
    Channels source = {0};
    int bias = bias_position(data);
    if (bias >= 0) {
        route.build = build_before_bias;
        add_source(&route, search, (Channels){value->args[!bias]->tensor, data.axis});
    } else if (mixes_places(value, axis_variable(data.axis, count_channels(data)), &source) &&
               is_never_larger(source.tensor, data.tensor)) {
        route.build = build_before_map;
        add_source(&route, search, source);
    }
    return route;
}

static Route through_product(Search search, Channels data) {
    enum { MOST_FOLDED = 1 << 25 }; // multiply-adds at compile time
    Channels source = mixed_channels(search.survey, data.tensor->producer);
    if (!source.tensor || source.axis != data.axis)
        return (Route){0};
    double weights = typical_count(DIMS(count_channels(source), count_channels(data)));
    Route route = {data, weights * search.outputs <= MOST_FOLDED ? build_merged : NULL,
                   -weights * count_places(data)};
    add_source(&route, search, source);
    return route;
}

static const Route *best_route(Search search, Channels data) {
    Route *best = NEW(Route);
    *best = (Route){data, build_directly, typical_count(data.tensor->shape) * search.outputs};
    const Node *producer = data.tensor->producer;
    if (!producer || producer->region != search.region || --search.steps_left < 0 ||
        table_count(&search.survey->users, data.tensor) != 1 || count_channels(data)->lo < 2)
        return best;
    Route other = producer->kind == NODE_CONCAT ? through_concat(search, data)
                  : producer->kind == NODE_MAP  ? through_map(search, data)
                                                : through_product(search, data);
    // A narrow win may be a loss, since the products that it leaves are less deep.
    if (other.build && other.cost < 0.85 * best->cost)
        *best = other;
    return best;
}

static void move_back(const Survey *survey, Node *node) {
    enum { MOST_STEPS = 12 };
    Channels data = mixed_channels(survey, node);
    if (!data.tensor)
        return;
    double outputs = (double)result_of(node)->shape.at[data.axis]->lo;
    const Route *route = best_route((Search){survey, node->region, outputs, MOST_STEPS}, data);
    if (route->build == build_directly)
        return;
    become_map(node, load(follow(route, weights_of(node)), index_over(result_of(node)->shape)));
    node->label = NULL;
}

// ---- Forwards

static void move_past_sum(const Survey *survey, Node *sum) {
    Tensor *result = result_of(sum);
    const Tensor *product = sum->term->op == OP_LOAD ? sum->term->tensor : NULL;
    while (product && table_count(&survey->users, product) == 1 && source_of_copy(product))
        product = source_of_copy(product);
    const Node *node = product ? product->producer : NULL;
    Channels data = node ? mixed_channels(survey, node) : (Channels){0};
    if (!data.tensor || node->region != sum->region || table_count(&survey->users, product) != 1 ||
        sum->value != accumulator(TYPE_F32) || !is_never_larger(result, product) ||
        2 * typical_count(result->shape) > typical_count(product->shape))
        return;
    Expr *channel = sum->term->args[data.axis];
    if (!is_variable(channel, VARIABLE_AXIS) || channel->variable->position >= MAX_RANK ||
        !is_constant(result->shape.at[channel->variable->position]) ||
        !mixes_places(sum->term, channel, &(Channels){0}))
        return;
    int axis = channel->variable->position;
    Tensor *sums = reduce(OP_ADD, dims_with(result->shape, axis, count_channels(data)),
                          sum->extents, mix_places_of(sum->term, axis, data));
    cursor()->label = node->label;
    cursor()->origins = node->origins;
    Tensor *moved = multiply((Channels){sums, axis}, weights_of(node));
    become_map(sum, load(moved, index_over(result->shape)));
    sum->label = NULL;
}

static bool move_product(Node *node, void *survey) {
    if (node->kind == NODE_REDUCE && node->combine == OP_ADD)
        move_past_sum(survey, node);
    else
        move_back(survey, node);
    return true;
}

void move_products(Graph *graph) {
    Survey survey = {count_users(graph->body), find_exact_products(graph),
                     find_hidden_tensors(graph)};
    visit_nodes(graph->body, move_product, &survey);
    prune(graph);
}
