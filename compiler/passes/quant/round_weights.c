// --weight-type: rounds the weights of products, and tables that are looked up by data, to fewer
// bits. It sees no data; `dnnc quantize` does.
#include "compiler/passes/quant/narrow_operands.h"

#include "compiler/ir/evaluate.h"
#include "compiler/passes/quant/rounding.h"

#include <string.h>

typedef struct {
    Matrix weights;
    RoundedMatrix rounded;
} RoundedTable;

typedef struct {
    WeightType type;
    Table elements; // a table -> the formula of its elements
    LIST(RoundedTable) tables;
} Compressor;

// The tensor's last `axes` axes make a row.
static Matrix as_matrix(Tensor *tensor, int axes) {
    int64_t depth = element_count(dims_from(tensor->shape, tensor->shape.rank - axes))->lo;
    return (Matrix){tensor_data(tensor), static_count(tensor) / depth, depth};
}

static bool can_hold(WeightType type, Matrix weights) {
    enum { LARGEST_FLOAT16 = 65504 };
    return type == WEIGHT_FP16
               ? largest_magnitude(weights.at, weights.rows * weights.depth) <= LARGEST_FLOAT16
               : can_round(weights);
}

// A row of several axes has one scale, which lets a convolution apply it to the whole sum.
static RoundedMatrix to_int8(Matrix weights, int axes) {
    int64_t block = axes == 1 ? block_for(WEIGHT_INT8, weights) : 0;
    return round_matrix(weights, WEIGHT_INT8, block ? block : weights.depth, NULL);
}

// What stands for `source`, a load from the tensor that was rounded.
static Coded load_rounded(RoundedMatrix rounded, const Expr *source, int axes) {
    Dims whole = source->tensor->shape;
    int kept = whole.rank - axes;
    Dims shape = dims_slice(whole, 0, kept);
    Dims index = dims_slice(load_index(source), 0, kept);
    if (axes == 1) {
        dims_push(&shape, divide(whole.at[kept], integer(rounded.block)));
        dims_push(&index, divide(source->args[kept], integer(rounded.block)));
    }
    bool is_int8 = rounded.type == WEIGHT_INT8;
    return (Coded){
        load(literal(is_int8 ? TYPE_I8 : TYPE_U4, whole, rounded.codes), load_index(source)),
        is_int8 ? NULL : cast(TYPE_F32, load(literal(TYPE_U8, shape, rounded.zeros), index)),
        cast(TYPE_F32, load(literal(TYPE_BF16, shape, rounded.scales), index)), boolean(true)};
}

static bool has_only_float_weights(Expr *factor, bool or_16_bits) {
    Exprs loads = parts_of(factor, OP_LOAD);
    FOR_EACH (part, loads)
        if (!is_float(part->type) || type_bits(part->type) < (or_16_bits ? 16 : 32))
            return false;
    return factor->type == TYPE_F32 && reads_only_weights(factor);
}

// Whether each element of the data meets one place of a row, as it does outside a window.
static bool can_scale_data(const Node *node, int axis) {
    const Expr *data = node->term;
    if (data->op != OP_LOAD || !is_true(load_guard(data)) ||
        element_count(node->extents) != node->extents.at[axis])
        return false;
    for (int i = 0; i < data->tensor->shape.rank; i++)
        if (uses_reduction(data->args[i]) && data->args[i]->axes % (1U << MAX_RANK))
            return false;
    return uses_reduction(data);
}

// Returns the weights that go with the node's data from now on.
static Matrix equalize(Node *node, int axis, Matrix weights) {
    const float *factors = can_scale_data(node, axis) ? equalizing_factors(weights) : NULL;
    if (!factors)
        return weights;
    Tensor *vector = literal(TYPE_F32, DIMS(node->extents.at[axis]), factors);
    Expr *factor = load(vector, DIMS(reduction_over(node->extents).at[axis]));
    node->term = stored(node, mul(node->term, factor), axis);
    return divided_by(weights, factors);
}

static const RoundedMatrix *tied_table(const Compressor *compressor, Matrix weights) {
    FOR_EACH (table, compressor->tables)
        if (table.weights.rows == weights.rows && table.weights.depth == weights.depth &&
            !memcmp((const void *)table.weights.at, (const void *)weights.at,
                    (size_t)(weights.rows * weights.depth) * sizeof *weights.at))
            return &compressor->tables.at[table_index].rounded;
    return NULL;
}

// A product that is tied to a table takes that table's 8 bits, so that they can be stored once.
static Coded round_factor(Node *node, const Compressor *compressor, const Expr *matrix, int last) {
    int64_t block =
        compressor->type == WEIGHT_INT4 ? block_for(WEIGHT_INT4, as_matrix(matrix->tensor, 1)) : 0;
    int axes = block ? 1 : __builtin_popcount(node->factor->axes >> MAX_RANK);
    Matrix weights = as_matrix(matrix->tensor, axes);
    const RoundedMatrix *tied =
        axes == 1 && !weights_are_hidden() ? tied_table(compressor, weights) : NULL;
    if (tied)
        return load_rounded(*tied, matrix, axes);
    weights = equalize(node, last, weights);
    return load_rounded(block ? round_matrix(weights, WEIGHT_INT4, block, NULL)
                              : to_int8(weights, axes),
                        matrix, axes);
}

static bool compress_factor(Node *node, void *context) {
    const Compressor *compressor = context;
    if (node->kind != NODE_CONTRACT || !is_kernel(node))
        return true;
    choose_factor(node);
    bool is_fp16 = compressor->type == WEIGHT_FP16;
    if (!dims_are_static(node->extents) || !node->extents.rank || column_axis(node) < 0 ||
        !has_only_float_weights(node->factor, !is_fp16))
        return true;
    int last = 0;
    for (int axis = 1; axis < node->extents.rank; axis++)
        last = node->extents.at[axis]->lo > node->extents.at[last]->lo ? axis : last;
    Expr *matrix = stored(node, node->factor, last);
    if (matrix->op != OP_LOAD || !matrix->tensor->is_constant ||
        !uses_axis(matrix, MAX_RANK + last) || static_count(matrix->tensor) < FEWEST_WEIGHTS ||
        !can_hold(compressor->type, as_matrix(matrix->tensor, 1)))
        return true;
    // The kernel must not get equalised data unless it takes the weights that go with them.
    Node draft = *node;
    widen_in_kernel(&draft, is_fp16 ? (Coded){cast(TYPE_F16, matrix), .inside = boolean(true)}
                                    : round_factor(&draft, compressor, matrix, last));
    if (draft.factor != node->factor)
        *node = draft;
    return true;
}

// A table gets 8 bits at least. Returns NULL if the type cannot hold it.
static Expr *rounded_element(Compressor *compressor, Tensor *table) {
    Dims i = index_over(table->shape);
    Expr *element = load(table, i);
    if (is_narrow(table->type))
        element = load(map(table->shape, cast(TYPE_F32, element)), i);
    int axes = table->shape.rank - 1;
    Matrix weights = as_matrix(element->tensor, axes);
    if (!can_hold(compressor->type, weights))
        return NULL;
    if (compressor->type == WEIGHT_FP16) {
        Tensor *halves = map(table->shape, cast(TYPE_F16, element));
        make_weight(halves);
        return cast(TYPE_F32, load(halves, i));
    }
    PUSH(compressor->tables, (RoundedTable){weights, to_int8(weights, axes)});
    Coded coded = load_rounded(LAST(compressor->tables).rounded, element, axes);
    return mul(cast(TYPE_F32, coded.code), coded.scale);
}

static Expr *compress_table(Expr *part, void *context) {
    Compressor *compressor = context;
    Tensor *table = is_table_lookup(part) ? part->tensor : NULL;
    if (!table || table->storage != STORAGE_WEIGHTS || table->shape.rank < 2 ||
        !(part->args[0]->flags & HAS_DATA) || type_carrier(table->type) != TYPE_F32 ||
        type_bits(table->type) <= (compressor->type == WEIGHT_FP16 ? 16 : 8))
        return part;
    if (!table_get(&compressor->elements, table))
        table_set(&compressor->elements, table, rounded_element(compressor, table));
    Expr *element = table_get(&compressor->elements, table);
    return element ? guard_loads(load_guard(part),
                                 substitute_index(cast(table->type, element), load_index(part)))
                   : part;
}

static bool compress_tables(Node *node, void *compressor) {
    if (!is_compute(node) || !is_kernel(node))
        return true;
    Rewriter tables = {compress_table, compressor, HAS_LOAD, {0}};
    node->value = rewrite(&tables, node->value);
    if (node->kind == NODE_REDUCE)
        node->term = rewrite(&tables, node->term);
    return true;
}

void round_weights(Graph *graph, const PassSettings *settings) {
    Compressor compressor = {settings->weight_type};
    visit_nodes(graph->body, compress_tables, &compressor);
    visit_nodes(graph->body, compress_factor, &compressor);
    prune(graph);
}
