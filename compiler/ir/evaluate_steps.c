// Folds the primitives that are not one formula for each element.
#include "compiler/ir/evaluate_steps.h"

#include <stdlib.h>
#include <string.h>

static int64_t count_of(Dims shape) {
    return element_count(shape)->lo;
}

static void *new_values(const Tensor *tensor) {
    return allocate((size_t)static_count(tensor), (size_t)type_bytes(tensor->type));
}

static const void *evaluate_concat(const Node *node) {
    const Tensor *whole = result_of(node);
    char *values = new_values(whole);
    size_t size = (size_t)type_bytes(whole->type);
    FOR_EACH (piece, node->operands) {
        Dims index = index_over(piece->shape);
        for (int axis = 0; axis < index.rank; axis++)
            index.at[axis] = add(index.at[axis], piece->origin.at[axis]);
        const int64_t *places = evaluate_formula(piece->shape, flatten_index(index, whole->shape));
        int64_t count = static_count(piece);
        for (int64_t i = 0; i < count; i++)
            memcpy(values + (size_t)places[i] * size, (const char *)piece->data + (size_t)i * size,
                   size);
    }
    return values;
}

static const void *evaluate_scan(const Node *node) {
    const ScanNode *scan = &node->scan;
    const Tensor *result = result_of(node);
    Type type = result->type;
    Type wide = is_float(type) ? TYPE_F64 : type;
    const void *terms = evaluate_formula(result->shape, scan->term);
    void *values = new_values(result);
    int64_t length = result->shape.at[scan->axis->lo]->lo;
    int64_t stride = count_of(dims_from(result->shape, (int)scan->axis->lo + 1));
    int64_t lines = count_of(scan->lines);
    Scalar identity = identity_of(scan->combine, wide)->value;
    for (int64_t line = 0; line < lines; line++) {
        Scalar total = identity;
        for (int64_t step = 0; step < length; step++) {
            int64_t position = scan->reverse ? length - 1 - step : step;
            int64_t place = (line / stride * length + position) * stride + line % stride;
            Scalar next = scalar_apply(scan->combine, wide, wide,
                                       (Scalar[3]){total, scalar_read(type, terms, place)});
            scalar_write(type, values, place,
                         scalar_cast(type, wide, scan->exclusive ? total : next));
            total = next;
        }
    }
    return values;
}

static const void *evaluate_scatter(const Node *node) {
    const ScatterNode *scatter = &node->scatter;
    const Tensor *result = result_of(node);
    Type type = result->type;
    int64_t size = static_count(result);
    void *values = new_values(result);
    memcpy(values, node->operands.at[0]->data, (size_t)(size * type_bytes(type)));
    const int64_t *places =
        evaluate_formula(scatter->extents, flatten_index(scatter->target, result->shape));
    const void *updates = evaluate_formula(scatter->extents, scatter->update);
    int64_t count = count_of(scatter->extents);
    for (int64_t i = 0; i < count; i++) {
        // An index out of range is reported by the check that its operator adds.
        if (places[i] < 0 || places[i] >= size)
            continue;
        Scalar value = scalar_read(type, updates, i);
        if (scatter->combine != REPLACE)
            value = scalar_apply(scatter->combine, type, type,
                                 (Scalar[3]){scalar_read(type, values, places[i]), value});
        scalar_write(type, values, places[i], value);
    }
    return values;
}

typedef struct {
    const SortNode *sort;
    const void *keys;
    int64_t position; // among the items of all rows
} Item;

// NaN is the largest.
static int compare_keys(Type type, Scalar a, Scalar b) {
    if (is_float(type) && (a.real != a.real || b.real != b.real))
        return (a.real != a.real) - (b.real != b.real);
    return (int)(scalar_apply(OP_LESS, TYPE_BOOL, type, (Scalar[3]){b, a}).whole -
                 scalar_apply(OP_LESS, TYPE_BOOL, type, (Scalar[3]){a, b}).whole);
}

static int compare_items(const void *left, const void *right) {
    const Item *a = left;
    const Item *b = right;
    Type type = a->sort->key->type;
    int64_t columns = a->sort->extents.at[1]->lo;
    for (int64_t i = 0; i < columns; i++) {
        int order = compare_keys(type, scalar_read(type, a->keys, a->position * columns + i),
                                 scalar_read(type, b->keys, b->position * columns + i));
        if (order)
            return a->sort->descending ? -order : order;
    }
    return (a->position > b->position) - (a->position < b->position);
}

static const void *evaluate_sort(const Node *node) {
    const Tensor *result = result_of(node);
    Dims rows = dims_slice(result->shape, 0, result->shape.rank - 1);
    Dims all = dims_join(rows, node->sort.extents);
    Dims index = index_over(all);
    AxisValues item = {{[MAX_RANK] = index.at[rows.rank], index.at[rows.rank + 1]}};
    const void *keys = evaluate_formula(all, substitute(node->sort.key, &item));
    int64_t length = node->sort.extents.at[0]->lo;
    int64_t kept = result->shape.at[rows.rank]->lo;
    int64_t row_count = count_of(rows);
    int64_t *positions = new_values(result);
    Item *items = NEW_ARRAY(Item, length);
    for (int64_t row = 0; row < row_count; row++) {
        for (int64_t i = 0; i < length; i++)
            items[i] = (Item){&node->sort, keys, row * length + i};
        qsort(items, (size_t)length, sizeof *items, compare_items);
        for (int64_t i = 0; i < kept; i++)
            positions[row * kept + i] = items[i].position - row * length;
    }
    return positions;
}

const void *evaluate_steps(const Node *node) {
    if (tensor_is_empty(result_of(node)))
        return new_values(result_of(node));
    switch (node->kind) {
    case NODE_CONCAT: return evaluate_concat(node);
    case NODE_SCAN: return evaluate_scan(node);
    case NODE_SCATTER: return evaluate_scatter(node);
    case NODE_SORT: return evaluate_sort(node);
    default: fail_as(FAILURE_BUG, "this node cannot be folded");
    }
}
