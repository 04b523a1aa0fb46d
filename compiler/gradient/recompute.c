// Chooses between keeping a forward tensor for the backward pass and computing it again there.
//
// A cheap map of one tensor that is kept anyway, such as a norm with its activation, is computed
// again for each of its readers. Fusion can then leave it in scratch, in both passes, so this saves
// time as well as memory. Attention's scores, and the maps after them, cost a product to compute
// again. That is done once, and only if they are much larger than the queries and keys.
#include "compiler/gradient/clone.h"
#include "compiler/gradient/sweep.h"

// How a tensor is computed again.
typedef struct {
    const Tensor *root; // the one large tensor that a cheap chain starts from
    double cycles;      // of the chain, for a vector
    bool has_scores;
} Recipe;

typedef struct {
    Table needed;  // by the backward pass
    Table pinned;  // read there by a node that is not rewritten
    Table recipes; // by tensor
    Table scores;  // the copies that their readers share
} Chooser;

static double cycles_of(const Expr *e, Table *seen) {
    if (!e->axes || e->op == OP_LOAD || !table_add(seen, e))
        return 0;
    double cycles = e->type == TYPE_I64 ? 0 : op_info(e->op)->cycles;
    for (int i = 0; i < e->count; i++)
        cycles += cycles_of(e->args[i], seen);
    return cycles;
}

// Beside `result`, unlike a mean or a bias.
static bool is_large(const Tensor *operand, const Tensor *result) {
    enum { LEAST_SHARE = 8 };
    return LEAST_SHARE * typical_count(operand->shape) > typical_count(result->shape);
}

// Whether a product's result grows with the square of an open size, or is far larger than both
// of its operands, neither of which is a weight.
static bool makes_scores(const Node *node) {
    enum { LEAST_GROWTH = 8 };
    Dims shape = result_of(node)->shape;
    const Expr *operands[] = {node->term, node->factor};
    for (int side = 0; side < 2; side++) {
        bool is_long = false;
        for (int axis = 0; axis < shape.rank; axis++)
            is_long |= uses_axis(operands[side], axis) && !uses_axis(operands[!side], axis) &&
                       (shape.at[axis]->hi == MAX_EXTENT ||
                        (double)shape.at[axis]->hi >= LEAST_GROWTH * typical_count(node->extents));
        if (!is_long || !(operands[0]->axes & operands[1]->axes & ((1U << MAX_RANK) - 1)))
            return false;
    }
    return !node->convolution;
}

static bool find_recipe(const Chooser *it, const Node *node, Recipe *recipe) {
    const Tensor *result = result_of(node);
    if (node->kind == NODE_CONTRACT)
        return recipe->has_scores = makes_scores(node);
    bool is_cheap = !result->derivative;
    recipe->cycles = cycles_of(node->value, &(Table){0});
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands) {
        const Recipe *earlier = table_get(&it->recipes, operand);
        if (!is_large(operand, result))
            continue;
        const Tensor *root = earlier ? earlier->root : operand;
        recipe->has_scores |= earlier && earlier->has_scores;
        recipe->cycles += earlier ? earlier->cycles : 0;
        is_cheap &= (earlier || !operand->producer || table_get(&it->needed, operand)) &&
                    (!recipe->root || recipe->root == root);
        recipe->root = root;
    }
    return recipe->has_scores || (is_cheap && recipe->root && recipe->cycles < LIBRARY_CALL);
}

static void choose_recipes(Chooser *it, Nodes forward) {
    enum { FEWEST_ELEMENTS = 512 };
    // A view is kept as the tensor that it shows.
    for (int i = forward.count - 1; i >= 0; i--) {
        const Node *node = forward.at[i];
        if (node->kind == NODE_MAP && node->value->op == OP_LOAD &&
            table_get(&it->needed, result_of(node)))
            table_add(&it->needed, node->value->tensor);
    }
    FOR_EACH (node, forward) {
        const Tensor *result =
            node->kind == NODE_MAP || node->kind == NODE_CONTRACT ? result_of(node) : NULL;
        if (!result || result->is_constant || result->layout.is_fixed || result->whole ||
            result->storage != STORAGE_WORKSPACE || table_get(&it->pinned, result) ||
            typical_count(result->shape) < FEWEST_ELEMENTS)
            continue;
        Recipe *recipe = NEW(Recipe);
        if (find_recipe(it, node, recipe))
            table_set(&it->recipes, result, recipe);
    }
}

typedef struct {
    Chooser *chooser;
    Table copies; // for one reader
    Rewriter rewriter;
} Reader;

static Expr *load_copy(Expr *part, void *context) {
    Reader *reader = context;
    Tensor *tensor = part->op == OP_LOAD ? part->tensor : NULL;
    const Recipe *recipe = tensor ? table_get(&reader->chooser->recipes, tensor) : NULL;
    if (!recipe)
        return part;
    Table *copies = recipe->has_scores ? &reader->chooser->scores : &reader->copies;
    if (!table_get(copies, tensor)) {
        Node *node = new_node(tensor->producer->kind);
        *node = *tensor->producer;
        node->results = (Tensors){0};
        rewrite_node(node, &reader->rewriter);
        Tensor *copy = add_result(node, tensor->type, tensor->shape);
        copy->derivative = tensor->derivative;
        PUSH(node->region->nodes, node);
        table_set(copies, tensor, copy);
    }
    return load_if(load_guard(part), table_get(copies, tensor), load_index(part));
}

static void note_reads(const Node *node, Table *read) {
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        table_add(read, operand);
    FOR_EACH (region, regions_of(node))
        FOR_EACH (inner, region->nodes)
            note_reads(inner, read);
}

void recompute_cheap_tensors(Region *region, const Node *first_backward) {
    Chooser chooser = {0};
    Nodes nodes = region->nodes;
    region->nodes = (Nodes){0};
    while (nodes.at[region->nodes.count] != first_backward)
        PUSH(region->nodes, nodes.at[region->nodes.count]);
    Nodes backward = {nodes.at + region->nodes.count, nodes.count - region->nodes.count};
    FOR_EACH (node, backward) {
        note_reads(node, &chooser.needed);
        if (!is_compute(node))
            note_reads(node, &chooser.pinned);
    }
    choose_recipes(&chooser, region->nodes);
    FOR_EACH (node, backward) {
        Reader reader = {&chooser, .rewriter = {load_copy, &reader, HAS_LOAD}};
        if (is_compute(node))
            rewrite_node(node, &reader.rewriter);
        PUSH(region->nodes, node);
    }
}
