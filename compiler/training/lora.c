// Low-rank adaptation. An initializer W, seen as a matrix, stays frozen, and the model reads
// W + left * right in its place. That is right for any reader. A matrix product is then rewritten
// as x * W + (x * left) * right, so that W is packed at compile time and has no gradient.
#include "compiler/passes/passes.h"
#include "compiler/tensorlib/views.h"
#include "compiler/training/parts.h"

#include <math.h>
#include <string.h>

// As PyTorch starts a linear layer: uniform, within one over the root of its inputs.
static const float *random_weights(const char *name, int64_t count, int64_t inputs) {
    float *values = NEW_ARRAY(float, count);
    uint64_t key = hash_bytes(0, name, strlen(name));
    for (int64_t i = 0; i < count; i++) {
        double unit = ldexp((double)(hash_word(hash_word(key, (uint64_t)i), 1) >> 11), -53);
        values[i] = (float)((2 * unit - 1) / sqrt((double)inputs));
    }
    return values;
}

void start_adapter(Learner learner, int rank, Tensor **left, Tensor **right) {
    // A recurrent layer's weights have one or two directions before their rows.
    Dims shape = learner.stored->shape;
    int row_axes = shape.rank == 3 && shape.at[0]->lo <= 2 ? 2 : 1;
    int64_t rows = element_count(dims_slice(shape, 0, row_axes))->lo;
    int64_t columns = static_count(learner.stored) / rows;
    *left = literal(TYPE_F32, DIMS(integer(rows), integer(rank)),
                    learner.rows_are_inputs ? random_weights(learner.name, rows * rank, rows)
                                            : NEW_ARRAY(float, rows *rank));
    *right =
        literal(TYPE_F32, DIMS(integer(rank), integer(columns)),
                learner.rows_are_inputs ? NEW_ARRAY(float, rank *columns)
                                        : random_weights(learner.name, rank * columns, columns));
}

Tensor *adapted_weight(Adapter adapter, Table *adapters) {
    Tensor *stored = adapter.learner.stored;
    Dims matrix = DIMS(adapter.left->shape.at[0], adapter.right->shape.at[1]);
    Dims rank = DIMS(adapter.left->shape.at[1]);
    Dims i = index_over(matrix);
    Expr *k = reduction_over(rank).at[0];
    Tensor *product = contract(matrix, rank, load(adapter.left, DIMS(i.at[0], k)),
                               load(adapter.right, DIMS(k, i.at[1])));
    Expr *frozen = element(widened(stored));
    Expr *added = cast(frozen->type, element(reshape(product, stored->shape)));
    Tensor *sum = map(stored->shape, cast(stored->type, add(frozen, added)));
    Adapter *noted = NEW(Adapter);
    *noted = adapter;
    table_set(adapters, sum, noted);
    return sum;
}

static Expr *without_casts(Expr *e) {
    while (e->op == OP_CAST && is_float(e->type))
        e = e->args[0];
    return e;
}

// A map that only moves or converts the elements of one tensor, at places that no data decide.
static bool is_plain_view(const Node *node) {
    return node && node->kind == NODE_MAP && without_casts(node->value)->op == OP_LOAD &&
           node_loads(node).count == 1;
}

static Expr *behind_views(Expr *part) {
    while (part->op == OP_LOAD && is_plain_view(part->tensor->producer))
        part = without_casts(inline_load(part));
    return part;
}

bool only_multiplies(const Region *region, const Tensor *variable, bool *rows_are_inputs) {
    Table views = {0};
    table_add(&views, variable);
    bool multiplies = false;
    Nodes nodes = all_nodes(region);
    FOR_EACH (node, nodes) {
        Exprs loads = node_loads(node);
        FOR_EACH (part, loads) {
            if (!table_get(&views, part->tensor))
                continue;
            if (is_plain_view(node)) {
                table_add(&views, result_of(node));
                continue;
            }
            if (node->kind != NODE_CONTRACT)
                return false;
            const Expr *read = behind_views(part);
            *rows_are_inputs = read->op == OP_LOAD && read->args[0]->axes >> MAX_RANK;
            multiplies = true;
        }
    }
    return multiplies;
}

// `weight` reads a matrix whose one index is summed over, and whose other is an axis of the result.
static bool distribute(Node *node, Expr *data, Expr *weight, const Table *adapters) {
    Expr *read = behind_views(weight);
    const Adapter *adapter = read->op == OP_LOAD ? table_get(adapters, read->tensor) : NULL;
    if (!adapter || read->tensor->shape.rank != 2 || !is_true(load_guard(read)) ||
        weight->type != TYPE_F32)
        return false;
    Dims at = load_index(read);
    bool sums_rows = at.at[0]->axes >> MAX_RANK;
    Expr *summed = at.at[!sums_rows];
    Expr *kept = at.at[sums_rows];
    if (!is_variable(kept, VARIABLE_AXIS) || kept->variable->position >= MAX_RANK ||
        (summed->axes | data->axes) & kept->axes)
        return false;
    int axis = kept->variable->position;
    Dims shape = result_of(node)->shape;
    Expr *rank = adapter->left->shape.at[1];
    Expr *r = axis_variable(axis, rank);
    Expr *k = reduction_over(DIMS(rank)).at[0];
    Tensor *frozen =
        contract(shape, node->extents, data, load(widened(adapter->learner.stored), at));
    cursor()->label = "lora";
    Tensor *narrow = contract(dims_with(shape, axis, rank), node->extents, data,
                              sums_rows ? load(adapter->left, DIMS(summed, r))
                                        : load(adapter->right, DIMS(r, summed)));
    Tensor *added = contract(shape, DIMS(rank), load(narrow, dims_with(index_over(shape), axis, k)),
                             sums_rows ? load(adapter->right, DIMS(k, kept))
                                       : load(adapter->left, DIMS(kept, k)));
    become_map(node, add(element(frozen), element(added)));
    return true;
}

static bool distribute_product(Node *node, void *adapters) {
    if (node->kind == NODE_CONTRACT && !distribute(node, node->term, node->factor, adapters))
        distribute(node, node->factor, node->term, adapters);
    return true;
}

void distribute_products(const Table *adapters) {
    Cursor outside = *cursor();
    visit_nodes(outside.region, distribute_product, (void *)adapters);
    *cursor() = outside;
}
