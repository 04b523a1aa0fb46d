#include "compiler/gradient/clone.h"

#include "compiler/tensorlib/convolution.h"
#include "compiler/tensorlib/derivative.h"
#include "compiler/tensorlib/invariants.h"

Tensor *cloned_tensor(const Cloner *cloner, Tensor *tensor) {
    Tensor *copy = tensor ? table_get(&cloner->tensors, tensor) : NULL;
    return copy ? copy : tensor;
}

Expr *cloned_expr(Cloner *cloner, Expr *e) {
    return e ? rewrite(&cloner->rewriter, e) : NULL;
}

Dims cloned_dims(Cloner *cloner, Dims dims) {
    for (int axis = 0; axis < dims.rank; axis++)
        dims.at[axis] = cloned_expr(cloner, dims.at[axis]);
    return dims;
}

static Expr *clone_part(Expr *part, void *context) {
    Cloner *cloner = context;
    if (part->op == OP_LOAD)
        return load_if(load_guard(part), cloned_tensor(cloner, part->tensor), load_index(part));
    if (is_variable(part, VARIABLE_AXIS))
        return axis_variable(part->variable->position,
                             cloned_expr(cloner, plus(part->variable->most, 1)));
    Expr *copy = table_get(&cloner->symbols, part);
    return copy ? copy : part;
}

Cloner *new_cloner(void) {
    Cloner *cloner = NEW(Cloner);
    cloner->rewriter = (Rewriter){clone_part, cloner, HAS_LOAD | HAS_SYMBOL | HAS_COUNTER};
    return cloner;
}

static Expr *clone_symbol(Cloner *cloner, const Expr *symbol) {
    if (!table_get(&cloner->symbols, symbol)) {
        Variable description = *symbol->variable;
        description.most = cloned_expr(cloner, description.most);
        description.meaning = cloned_expr(cloner, description.meaning);
        table_set(&cloner->symbols, symbol, new_variable(description));
    }
    return table_get(&cloner->symbols, symbol);
}

// Whether a control node itself sets an extent of a result.
static bool sets_extent(const Node *node, int position, int axis) {
    const Expr *extent = node->results.at[position]->shape.at[axis];
    const Tensor *yield = regions_of(node).at[0]->yields.at[position];
    if (node->kind == NODE_IF)
        return extent != yield->shape.at[axis];
    if (position < node->operands.count)
        return changes_extent(node, position, axis);
    return extent != (axis ? yield->shape.at[axis - 1] : node->loop.limit);
}

static Tensors cloned_tensors(const Cloner *cloner, Tensors tensors) {
    Tensors copies = {0};
    FOR_EACH (tensor, tensors)
        PUSH(copies, cloned_tensor(cloner, tensor));
    return copies;
}

static void clone_results(Cloner *cloner, const Node *original, Node *node) {
    node->results = (Tensors){0};
    FOR_EACH (result, original->results) {
        for (int axis = 0; regions_of(original).count && axis < result->shape.rank; axis++)
            if (sets_extent(original, result_index, axis))
                clone_symbol(cloner, result->shape.at[axis]);
        Tensor *copy = add_result(node, result->type, cloned_dims(cloner, result->shape));
        copy->layout = result->layout;
        copy->is_constant = result->is_constant;
        copy->is_mutable = result->is_mutable;
        table_set(&cloner->tensors, result, copy);
    }
    node->operands = cloned_tensors(cloner, original->operands);
    FOR_EACH (operand, original->operands) {
        node->operands.at[operand_index]->whole = cloned_tensor(cloner, operand->whole);
        node->operands.at[operand_index]->origin = cloned_dims(cloner, operand->origin);
    }
}

static void clone_derivative(Cloner *cloner, Tensor *result) {
    const Derivative *it = result->derivative;
    if (it)
        with_derivative(cloned_tensor(cloner, result),
                        (Derivative){it->rule, cloned_tensor(cloner, it->input),
                                     cloned_expr(cloner, it->formula),
                                     cloned_dims(cloner, it->sizes)});
}

static const Convolution *cloned_convolution(Cloner *cloner, const Convolution *original) {
    Convolution *it = NEW(Convolution);
    *it = *original;
    it->x = cloned_tensor(cloner, it->x);
    it->weights = cloned_tensor(cloner, it->weights);
    Window *w = &it->window;
    Dims *parts[] = {&w->input,     &w->output, &w->kernel, &w->strides,
                     &w->dilations, &w->before, &w->after};
    for (int i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = cloned_dims(cloner, *parts[i]);
    return it;
}

// What `rewrite_node` does not reach.
static void clone_extents(Cloner *cloner, Node *node) {
    switch (node->kind) {
    case NODE_MAP:
    case NODE_REDUCE:
    case NODE_CONTRACT:
        node->extents = cloned_dims(cloner, node->extents);
        node->convolution =
            node->convolution ? cloned_convolution(cloner, node->convolution) : NULL;
        break;
    case NODE_SCAN: node->scan.lines = cloned_dims(cloner, node->scan.lines); break;
    case NODE_SCATTER: node->scatter.extents = cloned_dims(cloner, node->scatter.extents); break;
    case NODE_SORT: node->sort.extents = cloned_dims(cloner, node->sort.extents); break;
    case NODE_PROGRAM: node->program.extents = cloned_dims(cloner, node->program.extents); break;
    case NODE_DIM: node->dim.symbol = clone_symbol(cloner, node->dim.symbol); break;
    case NODE_LOOP: node->loop.trip = clone_symbol(cloner, node->loop.trip); break;
    default: break;
    }
}

static Node *clone_node(Cloner *cloner, const Node *original) {
    Node *node = append_node(original->kind);
    *node = *original;
    node->region = cursor()->region;
    clone_results(cloner, original, node);
    rewrite_node(node, &cloner->rewriter);
    clone_extents(cloner, node);
    FOR_EACH (inner, regions_of(original)) {
        Region *region = regions_of(node).at[inner_index] = enter_region();
        clone_nodes(cloner, inner);
        region->yields = cloned_tensors(cloner, inner->yields);
        leave_region();
    }
    if (node->kind == NODE_LOOP)
        node->loop.again = cloned_expr(cloner, node->loop.again);
    FOR_EACH (result, original->results)
        clone_derivative(cloner, result);
    return node;
}

Nodes clone_nodes(Cloner *cloner, const Region *region) {
    Nodes copies = {0};
    FOR_EACH (node, region->nodes) {
        bool is_weight = node->results.count && result_of(node)->storage == STORAGE_WEIGHTS;
        if (!is_weight && (node->kind != NODE_CHECK || cloner->keeps_checks))
            PUSH(copies, clone_node(cloner, node));
    }
    return copies;
}

Nodes clone_trip(Cloner *cloner, const Node *loop, Expr *trip, Tensors carried) {
    table_set(&cloner->symbols, loop->loop.trip, trip);
    for (int i = 0; i < loop->operands.count; i++) {
        const Tensor *original = loop->results.at[i];
        table_set(&cloner->tensors, original, carried.at[i]);
        for (int axis = 0; axis < original->shape.rank; axis++)
            if (changes_extent(loop, i, axis))
                table_set(&cloner->symbols, original->shape.at[axis],
                          carried.at[i]->shape.at[axis]);
    }
    return clone_nodes(cloner, loop->loop.body);
}
