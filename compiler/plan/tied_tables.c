// A language model often has the same weights in its table of embeddings and in its last product.
// Exporters write them twice, one copy transposed, so they are found by their values. The lookup
// then reads the product's panels, and the table is not stored.
#include "compiler/plan/tied_tables.h"

#include "compiler/ir/evaluate.h"
#include "compiler/passes/quant/narrow_operands.h"

#include <string.h>

typedef struct {
    Nodes products;
    Table elements; // a table -> the formula of its elements
} Ties;

// The table's element, on the guess that `packed` has its rows as the product's columns.
static Expr *element_in_panels(const Node *product, Expr *packed, const Tensor *table) {
    int columns = column_axis(product);
    if (columns < 0 || packed->type != table->type || !packed->tensor->layout.is_packed ||
        !packed->tensor->is_constant || packed->flags & HAS_SYMBOL ||
        packed->axes % (1U << MAX_RANK) != 1U << columns ||
        result_of(product)->shape.at[columns] != table->shape.at[0])
        return NULL;
    Dims depth = product->extents;
    for (int axis = 0; axis < depth.rank; axis++)
        depth.at[axis] = uses_axis(packed, MAX_RANK + axis) ? depth.at[axis] : integer(1);
    if (element_count(depth) != table->shape.at[1])
        return NULL;
    Dims i = index_over(table->shape);
    Dims k = unflatten_index(i.at[1], depth);
    AxisValues place = {0};
    place.at[columns] = i.at[0];
    for (int axis = 0; axis < k.rank; axis++)
        place.at[MAX_RANK + axis] = k.at[axis];
    return substitute(packed, &place);
}

static bool gives_rows(Expr *element, Tensor *table, int64_t rows) {
    Dims shape = dims_with(table->shape, 0, integer(rows));
    Tensor *copy = map(shape, substitute_index(element, index_over(shape)));
    return !memcmp(tensor_data(copy), tensor_data(table), (size_t)tensor_bytes(copy)->lo);
}

static Expr *find_element(const Ties *ties, Tensor *table) {
    enum { FIRST_ROWS = 8 }; // which spare most wrong guesses the whole comparison
    int64_t rows = table->shape.at[0]->lo;
    FOR_EACH (product, ties->products) {
        Exprs loads = parts_of(product->factor, OP_LOAD);
        FOR_EACH (packed, loads) {
            Expr *element = element_in_panels(product, packed, table);
            if (element && gives_rows(element, table, MIN(rows, FIRST_ROWS)) &&
                gives_rows(element, table, rows))
                return element;
        }
    }
    return load(table, index_over(table->shape));
}

static Expr *read_panels(Expr *part, void *context) {
    Ties *ties = context;
    if (!is_table_lookup(part) || part->tensor->shape.rank != 2 ||
        !(part->args[0]->flags & HAS_DATA))
        return part;
    if (!table_get(&ties->elements, part->tensor))
        table_set(&ties->elements, part->tensor, find_element(ties, part->tensor));
    Expr *element = table_get(&ties->elements, part->tensor);
    return element->tensor == part->tensor
               ? part
               : guard_loads(load_guard(part), substitute_index(element, load_index(part)));
}

static bool tie_lookups(Node *node, void *ties) {
    if (is_compute(node) && is_kernel(node) && node->kind != NODE_CONTRACT)
        rewrite_node(node, &(Rewriter){read_panels, ties, HAS_LOAD, {0}});
    return true;
}

void tie_tables(Graph *graph) {
    if (weights_are_hidden())
        return;
    Ties ties = {0};
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes)
        if (node->kind == NODE_CONTRACT && is_kernel(node))
            PUSH(ties.products, node);
    visit_nodes(graph->body, tie_lookups, &ties);
}
