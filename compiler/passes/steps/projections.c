// A loop that walks along a sequence often multiplies each item by the same weights. One product
// before the loop does that for all items, as in an LSTM operator. It reads the weights once, and
// spares each trip a kernel.
#include "compiler/ir/bounds.h"
#include "compiler/passes/passes.h"
#include "compiler/tensorlib/views.h"

static bool has_symbols(Dims dims) {
    for (int axis = 0; axis < dims.rank; axis++)
        if (dims.at[axis]->flags & HAS_SYMBOL)
            return true;
    return false;
}

// Whether a load could be made before the loop, at any place of `free_axis`, which may be -1.
// The body's checks have not run by then, so the other indices must be in range without them.
static bool is_known_before_loop(const Expr *part, const Node *loop, int free_axis) {
    if (part->op != OP_LOAD || !is_true(load_guard(part)))
        return false;
    const Node *producer = part->tensor->producer;
    if (producer && (producer == loop || producer->region == loop->loop.body))
        return false;
    Dims index = load_index(part);
    for (int axis = 0; axis < index.rank; axis++) {
        Expr *at = index.at[axis];
        if (axis != free_axis && (at->flags & (HAS_SYMBOL | HAS_LOAD) || !proves_nonnegative(at) ||
                                  !proves_less(at, part->tensor->shape.at[axis])))
            return false;
    }
    return true;
}

// The axis of which each trip reads one place, if there are as many places as trips; or else -1.
static int walked_axis(const Expr *part, const Node *loop) {
    for (int axis = 0; part->op == OP_LOAD && axis < part->tensor->shape.rank; axis++) {
        Expr *at = part->args[axis];
        if (!at->axes && expr_contains(at, loop->loop.trip) &&
            part->tensor->shape.at[axis] == loop->loop.limit)
            return is_known_before_loop(part, loop, axis) ? axis : -1;
    }
    return -1;
}

// The results of all trips are kept at once, so each may not be much larger than a trip's inputs.
static bool is_affordable(const Node *product, const Node *loop, const Expr *item, int axis) {
    enum { MOST_GROWTH = 8 };
    double count = typical_count(dims_remove(item->tensor->shape, axis));
    FOR_EACH (carried, loop->operands)
        count += typical_count(carried->shape);
    return typical_count(result_of(product)->shape) <= MOST_GROWTH * count;
}

// Makes a product of the body a view of one before the loop.
static void project_early(Node *node, const Node *loop) {
    Dims shape = result_of(node)->shape;
    bool walks_term = walked_axis(node->term, loop) >= 0;
    Expr *item = walks_term ? node->term : node->factor;
    Expr *weights = walks_term ? node->factor : node->term;
    int axis = walked_axis(item, loop);
    if (axis < 0 || !is_known_before_loop(weights, loop, -1) || node->convolution ||
        shape.rank == MAX_RANK || !is_affordable(node, loop, item, axis))
        return;
    Dims all = dims_insert(shape, 0, loop->loop.limit);
    // Such a size may be bound in the body, or would put the products in the pool.
    if (has_symbols(all) || has_symbols(node->extents))
        return;
    Dims i = index_over(all);
    Expr *items = load(item->tensor, dims_with(load_index(substitute_index(item, dims_from(i, 1))),
                                               axis, i.at[0]));
    weights = substitute_index(weights, dims_from(i, 1));
    *cursor() = (Cursor){loop->region, node->label, node->origins};
    Tensor *products = contract(all, node->extents, items, weights);
    become_map(node, load(products, dims_insert(index_over(shape), 0, item->args[axis])));
    node->label = NULL;
}

// What a product's term reads of one piece of a concat along its reduction, straight from that
// piece's source. NULL if it is not such a piece.
static Expr *term_in_piece(const Node *node, Tensor *piece, int axis) {
    Dims depth = DIMS(piece->shape.at[axis]);
    for (int other = 0; other < piece->shape.rank; other++)
        if (other != axis && (node->term->args[other]->axes >> MAX_RANK ||
                              piece->shape.at[other] != piece->whole->shape.at[other]))
            return NULL;
    if (piece->producer->kind != NODE_MAP || depth.at[0]->lo < 2)
        return NULL;
    Dims at = dims_with(load_index(node->term), axis, reduction_over(depth).at[0]);
    Expr *term = substitute_index(piece->producer->value, at);
    return term->op == OP_LOAD && is_true(load_guard(term)) ? term : NULL;
}

// Many cells join the item and the state, and multiply them at once. That becomes a sum of
// products, of which the item's can leave the loop, and neither is copied any more.
static bool split_joined_product(Node *node, void *loop) {
    if (node->kind != NODE_CONTRACT || node->region != ((const Node *)loop)->loop.body ||
        node->convolution || node->extents.rank != 1 || node->term->op != OP_LOAD ||
        !is_true(load_guard(node->term)) || !is_known_before_loop(node->factor, loop, -1))
        return true;
    const Node *joined = node->term->tensor->producer;
    if (!joined || joined->kind != NODE_CONCAT)
        return true;
    int axis = result_of(joined)->shape.rank - 1;
    if (node->term->args[axis] != reduction_over(node->extents).at[0] ||
        result_of(joined)->shape.at[axis] != node->extents.at[0])
        return true;
    bool walks = false;
    FOR_EACH (piece, joined->operands) {
        const Expr *term = term_in_piece(node, piece, axis);
        if (!term)
            return true;
        walks |= walked_axis(term, loop) >= 0;
    }
    if (!walks)
        return true;
    Expr *sum = NULL;
    FOR_EACH (piece, joined->operands) {
        Dims depth = DIMS(piece->shape.at[axis]);
        Expr *row = add(piece->origin.at[axis], reduction_over(depth).at[0]);
        Expr *part =
            element(contract(result_of(node)->shape, depth, term_in_piece(node, piece, axis),
                             substitute_axis(node->factor, MAX_RANK, row)));
        sum = sum ? add(sum, part) : part;
    }
    become_map(node, sum);
    return true;
}

// Another part of a split model would stand idle until the product for all trips was done.
static bool feeds_another_part(const Node *loop) {
    Nodes nodes = all_nodes(loop->loop.body);
    FOR_EACH (node, nodes)
        if (node->kind == NODE_CALL && node->operands.count)
            return true;
    return false;
}

static bool project_before(Node *loop, void *has_loops) {
    if (loop->kind != NODE_LOOP || !is_true(loop->loop.condition) || !is_true(loop->loop.again) ||
        feeds_another_part(loop))
        return true;
    *(bool *)has_loops = true;
    visit_nodes(loop->loop.body, split_joined_product, loop);
    FOR_EACH (node, loop->loop.body->nodes)
        if (node->kind == NODE_CONTRACT)
            project_early(node, loop);
    return true;
}

void project_sequences(Graph *graph, const PassSettings *settings) {
    bool has_loops = false;
    // This trades memory for time, which a machine that counts its bytes would not.
    if (settings->machine->costs.squared_byte_cycles == 0)
        visit_nodes(graph->body, project_before, &has_loops);
    if (has_loops)
        inline_views(graph);
}
