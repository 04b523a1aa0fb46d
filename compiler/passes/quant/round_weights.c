// --weight-type: rounds the weights of products, and tables that are looked up by data, to fewer
// bits. Each weight goes to its nearest code; nothing is calibrated.
#include "compiler/passes/quant/narrow_operands.h"

#include "compiler/ir/evaluate.h"
#include "runtime/core/bundle_scalar.h"

enum { LARGEST_FLOAT16 = 65504 };

typedef struct {
    WeightType type;
    Table tables; // a table -> the formula of its elements
} Compressor;

// Runs of `length` weights, each of which gets parameters of its own.
typedef struct {
    const float *weights;
    int64_t count, length;
} Runs;

static float largest_magnitude(const float *weights, int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = max_float(largest, fabsf(weights[i]));
    return largest;
}

// Symmetric about zero.
static void to_int8(Runs runs, int8_t *codes, float *scales) {
    for (int64_t run = 0; run < runs.count; run++) {
        const float *weights = runs.weights + run * runs.length;
        float scale = scales[run] = largest_magnitude(weights, runs.length) / INT8_MAX;
        for (int64_t i = 0; i < runs.length; i++)
            *codes++ =
                (int8_t)(scale > 0 ? round_within(weights[i] / scale, -INT8_MAX, INT8_MAX) : 0);
    }
}

// From the least weight to the greatest, with zero exact. A bfloat16 scale has float32's range.
static void to_int4(Runs runs, uint8_t *codes, uint8_t *zeros, uint16_t *scales) {
    enum { TOP = 15 };
    for (int64_t run = 0; run < runs.count; run++) {
        const float *weights = runs.weights + run * runs.length;
        float low = 0;
        float high = 0;
        for (int64_t i = 0; i < runs.length; i++) {
            low = MIN(low, weights[i]);
            high = MAX(high, weights[i]);
        }
        scales[run] = (uint16_t)narrow_encode(high / TOP - low / TOP, FORMAT_BFLOAT16);
        float scale = narrow_decode(scales[run], FORMAT_BFLOAT16);
        zeros[run] = (uint8_t)(scale > 0 ? round_within(-low / scale, 0, TOP) : 0);
        for (int64_t i = 0; i < runs.length; i++)
            *codes++ =
                (uint8_t)(scale > 0 ? round_within(weights[i] / scale + (float)zeros[run], 0, TOP)
                                    : 0);
    }
}

// The codes of what `source` loads, with parameters for each run over its tensor's last `axes`
// axes, or for each `block` of the last. Returns false if the type cannot hold the weights.
static bool quantize(Expr *source, WeightType type, int axes, int64_t block, Coded *coded) {
    Tensor *tensor = source->tensor;
    int64_t count = static_count(tensor);
    Runs runs = {tensor_data(tensor)};
    if (!(largest_magnitude(runs.weights, count) <=
          (type == WEIGHT_FP16 ? LARGEST_FLOAT16 : 1e38F)))
        return false;
    *coded = (Coded){cast(TYPE_F16, source), .inside = boolean(true)};
    if (type == WEIGHT_FP16)
        return true;
    int kept = tensor->shape.rank - axes;
    Dims shape = dims_slice(tensor->shape, 0, kept);
    Dims index = dims_slice(load_index(source), 0, kept);
    if (type == WEIGHT_INT4) {
        dims_push(&shape, divide(tensor->shape.at[kept], integer(block)));
        dims_push(&index, divide(source->args[kept], integer(block)));
    }
    runs.count = element_count(shape)->lo;
    runs.length = count / runs.count;
    void *codes = allocate((size_t)count, 1);
    void *scales = allocate((size_t)runs.count, sizeof(float));
    if (type == WEIGHT_INT8) {
        to_int8(runs, codes, scales);
    } else {
        uint8_t *zeros = allocate((size_t)runs.count, 1);
        to_int4(runs, codes, zeros, scales);
        coded->zero = cast(TYPE_F32, load(literal(TYPE_U8, shape, zeros), index));
    }
    bool is_int8 = type == WEIGHT_INT8;
    coded->code =
        load(literal(is_int8 ? TYPE_I8 : TYPE_U4, tensor->shape, codes), load_index(source));
    coded->scale =
        cast(TYPE_F32, load(literal(is_int8 ? TYPE_F32 : TYPE_BF16, shape, scales), index));
    return true;
}

static bool has_only_float_weights(Expr *factor, bool or_16_bits) {
    Exprs loads = parts_of(factor, OP_LOAD);
    FOR_EACH (part, loads)
        if (!is_float(part->type) || type_bits(part->type) < (or_16_bits ? 16 : 32))
            return false;
    return factor->type == TYPE_F32 && reads_only_weights(factor);
}

// A depth that does not divide into blocks gets int8 instead of int4.
static void compress_factor(Node *node, WeightType type) {
    enum { BLOCK = 32 };
    if (!dims_are_static(node->extents) || !node->extents.rank || column_axis(node) < 0 ||
        !has_only_float_weights(node->factor, type != WEIGHT_FP16))
        return;
    int last = 0;
    for (int axis = 1; axis < node->extents.rank; axis++)
        last = node->extents.at[axis]->lo > node->extents.at[last]->lo ? axis : last;
    int64_t block = BLOCK;
    while (node->extents.at[last]->lo % block)
        block /= 2;
    Expr *matrix = stored(node, node->factor, last);
    type = type == WEIGHT_INT4 && block < NIBBLES_PER_WORD ? WEIGHT_INT8 : type;
    int axes = type == WEIGHT_INT4 ? 1 : __builtin_popcount(node->factor->axes >> MAX_RANK);
    Coded coded;
    if (matrix->op == OP_LOAD && matrix->tensor->is_constant &&
        uses_axis(matrix, MAX_RANK + last) && static_count(matrix->tensor) >= FEWEST_WEIGHTS &&
        quantize(matrix, type, axes, block, &coded))
        widen_in_kernel(node, coded);
}

// A row is read whole, so a table has a scale for each, and 8 bits at least.
static Expr *compress_table(Expr *part, void *context) {
    Compressor *compressor = context;
    Tensor *table = is_table_lookup(part) ? part->tensor : NULL;
    if (!table || table->storage != STORAGE_WEIGHTS || table->shape.rank < 2 ||
        !(part->args[0]->flags & HAS_DATA) || type_carrier(table->type) != TYPE_F32 ||
        type_bits(table->type) <= (compressor->type == WEIGHT_FP16 ? 16 : 8))
        return part;
    if (!table_get(&compressor->tables, table)) {
        Dims i = index_over(table->shape);
        Expr *element = load(table, i);
        if (is_narrow(table->type))
            element = load(map(table->shape, cast(TYPE_F32, element)), i);
        Coded coded;
        if (!quantize(element, compressor->type == WEIGHT_FP16 ? WEIGHT_FP16 : WEIGHT_INT8,
                      table->shape.rank - 1, 0, &coded))
            return part;
        if (!coded.scale) {
            Tensor *halves = map(table->shape, coded.code);
            make_weight(halves);
            coded.code = load(halves, i);
        }
        element = cast(TYPE_F32, coded.code);
        table_set(&compressor->tables, table,
                  cast(table->type, coded.scale ? mul(element, coded.scale) : element));
    }
    return guard_loads(load_guard(part),
                       substitute_index(table_get(&compressor->tables, table), load_index(part)));
}

static bool compress_node(Node *node, void *context) {
    Compressor *compressor = context;
    if (!is_compute(node) || !is_kernel(node))
        return true;
    Rewriter tables = {compress_table, compressor, HAS_LOAD, {0}};
    node->value = rewrite(&tables, node->value);
    if (node->kind == NODE_REDUCE)
        node->term = rewrite(&tables, node->term);
    if (node->kind == NODE_CONTRACT) {
        choose_factor(node);
        compress_factor(node, compressor->type);
    }
    return true;
}

void round_weights(Graph *graph, const PassSettings *settings) {
    WeightType type = settings->weight_type;
    visit_nodes(graph->body, compress_node, &(Compressor){type, {0}});
    prune(graph);
}
