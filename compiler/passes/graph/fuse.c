// Fusion of formulas: a map moves into the node that reads it, or becomes the epilogue of the
// reduction that it reads.
#include "compiler/ir/polynomial.h"
#include "compiler/passes/passes.h"
#include "compiler/tensorlib/convolution.h"

// Larger formulas gain nothing.
enum { DEEPEST = 48 };

// A map whose order is fixed exists for the sake of that order.
static const Node *inlinable_map(const Expr *part) {
    const Node *producer = part->op == OP_LOAD ? part->tensor->producer : NULL;
    return producer && producer->kind == NODE_MAP && part->tensor->storage == STORAGE_WORKSPACE &&
                   !part->tensor->layout.is_fixed
               ? producer
               : NULL;
}

// A view computes an address and nothing else, or is a trivial function of its index.
static bool is_view(const Expr *value) {
    if (value->op != OP_LOAD)
        return !(value->flags & HAS_LOAD) && value->work_depth <= 3;
    for (int i = 0; i < value->count; i++)
        if (value->args[i]->flags & HAS_LOAD)
            return false;
    return value->work_depth < DEEPEST;
}

static bool divides_an_axis(Expr *e) {
    Exprs parts = parts_of(e, OP_MOD);
    FOR_EACH (part, parts)
        if (part->axes)
            return true;
    return false;
}

// As reflected padding does. Each step of the reduction would have to find its place anew.
static bool folds_a_reduction_axis(Expr *e) {
    static const Op folds[] = {OP_MIN, OP_MAX, OP_SELECT};
    for (int i = 0; i < COUNT_OF(folds); i++) {
        Exprs parts = parts_of(e, folds[i]);
        FOR_EACH (part, parts)
            if (part->axes >> MAX_RANK)
                return true;
    }
    return false;
}

// Whether a formula of the node reads the tensor's elements more than once.
static bool is_read_again(const Node *node, bool in_reduction, const Tensor *tensor) {
    double reads =
        typical_count(result_of(node)->shape) * (in_reduction ? typical_count(node->extents) : 1);
    return reads > typical_count(tensor->shape);
}

// Whether a long formula would be computed again for each place of an axis that is typically 1.
static bool repeats_much(const Node *node, const Expr *part) {
    enum { LONG_FORMULA = 12 };
    Dims index = index_over(result_of(node)->shape);
    for (int axis = 0; axis < index.rank; axis++)
        if (index.at[axis]->axes & ~part->axes)
            return part->tensor->producer->value->work_depth > LONG_FORMULA;
    return false;
}

typedef struct {
    const Node *node;
    bool in_reduction;
    const Table *users;
    Table load_counts; // how many different loads of each tensor the node has
    int operand_count;
    bool changed;
} Site;

static Expr *inline_view(Expr *part, void *context) {
    const Site *site = context;
    const Node *producer = inlinable_map(part);
    if (!producer || !is_view(producer->value))
        return part;
    Expr *value = inline_load(part);
    // A contraction's inner loop has no room for a guard, or for anything but a load.
    if (site->node->kind == NODE_CONTRACT && site->in_reduction) {
        bool is_plain = value->op == OP_LOAD && is_true(load_guard(value));
        return is_plain && (part->tensor->is_constant || !folds_a_reduction_axis(value)) ? value
                                                                                         : part;
    }
    // A window is better off reading shuffled data after it has been put in order once.
    bool is_window = site->node->kind == NODE_REDUCE && site->in_reduction &&
                     is_read_again(site->node, true, part->tensor);
    return is_window && divides_an_axis(value) && !divides_an_axis(part) ? part : value;
}

static Expr *inline_single_use(Expr *part, void *context) {
    Site *site = context;
    const Node *producer = inlinable_map(part);
    if (!producer || producer->region != site->node->region ||
        table_count(site->users, part->tensor) != 1 ||
        table_count(&site->load_counts, part->tensor) != 1 ||
        is_read_again(site->node, site->in_reduction, part->tensor) ||
        repeats_much(site->node, part))
        return part;
    int operand_count = site->operand_count - 1 + node_operands(producer).count;
    if (operand_count > MOST_OPERANDS || producer->value->work_depth + part->work_depth > DEEPEST)
        return part;
    site->operand_count = operand_count;
    site->changed = true;
    absorb_origins((Node *)site->node, producer);
    return inline_load(part);
}

static void rewrite_formula(Expr **formula, Expr *(*change)(Expr *, void *), Site *site,
                            bool in_reduction) {
    site->in_reduction = in_reduction;
    if (*formula)
        *formula = rewrite(&(Rewriter){change, site, HAS_LOAD, {0}}, *formula);
}

static bool inline_views_into(Node *node, void *context) {
    (void)context;
    Site site = {.node = node};
    if (is_compute(node)) {
        rewrite_formula(&node->term, inline_view, &site, true);
        rewrite_formula(&node->factor, inline_view, &site, true);
        rewrite_formula(&node->value, inline_view, &site, false);
    } else if (is_kernel(node)) {
        rewrite_node(node, &(Rewriter){inline_view, &site, HAS_LOAD, {0}});
    }
    return true;
}

void inline_views(Graph *graph) {
    visit_nodes(graph->body, inline_views_into, NULL);
    prune(graph);
}

typedef struct {
    Table users;
    bool changed;
} Round;

static Site site_of(const Node *node, const Round *round) {
    Site site = {.node = node, .users = &round->users};
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads)
        site.operand_count += table_increment(&site.load_counts, part->tensor) == 1;
    return site;
}

static bool inline_maps_into(Node *node, void *context) {
    Round *round = context;
    if (!is_compute(node))
        return true;
    Site site = site_of(node, round);
    if (node->kind == NODE_REDUCE)
        rewrite_formula(&node->term, inline_single_use, &site, true);
    rewrite_formula(&node->value, inline_single_use, &site, false);
    round->changed = round->changed || site.changed;
    return true;
}

// If `part` reads each element of its tensor once over `shape`, by any mix of reshaping and
// transposing, finds the index into `shape` that reads a given element.
static bool invert_load(const Expr *part, Dims shape, Dims *inverse) {
    Dims source = part->tensor->shape;
    Expr *offset = flatten_index(load_index(part), source);
    Dims index = index_over(shape);
    Dims sorted = {0}; // the extents, by falling stride
    int place[MAX_RANK] = {0};
    unsigned left = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        left |= index.at[axis]->axes;
    for (int axis = 0; axis < shape.rank && left; axis++) {
        Expr *stride = element_count(sorted);
        if (!(left >> axis & 1) || stride_of(offset, index.at[axis]) != stride)
            continue;
        offset = sub(offset, mul(stride, index.at[axis]));
        place[sorted.rank] = axis;
        sorted = dims_insert(sorted, 0, shape.at[axis]);
        left &= ~(1U << axis);
        axis = -1;
    }
    if (left || !is_value(offset, 0) || element_count(sorted) != element_count(source))
        return false;
    Dims digits = unflatten_index(flatten_index(index_over(source), source), sorted);
    *inverse = dims_filled(shape.rank, integer(0));
    for (int i = 0; i < sorted.rank; i++)
        inverse->at[place[i]] = digits.at[sorted.rank - 1 - i];
    return true;
}

static void take_reduction(Node *node, const Node *reduction, Dims index) {
    node->kind = reduction->kind;
    node->combine = reduction->combine;
    node->extents = reduction->extents;
    node->convolution = reindexed_convolution(reduction->convolution, index);
    node->term = substitute_index(reduction->term, index);
    node->factor = reduction->factor ? substitute_index(reduction->factor, index) : NULL;
    absorb_origins(node, reduction);
}

// Whether a reshape would leave a contraction's vectors with a few columns, as into pairs.
static bool shortens_columns(const Node *reduction, Dims index, Dims shape) {
    enum { SHORTEST = 16 };
    int columns = reduction->kind == NODE_CONTRACT ? column_axis(reduction) : -1;
    unsigned parts = columns < 0 ? 0 : index.at[columns]->axes;
    return __builtin_popcount(parts) > 1 &&
           typical_value(shape.at[31 - __builtin_clz(parts)]) < SHORTEST;
}

// The reduction keeps its own axes where it can, since its schedule was chosen by them; what is
// left of the map is then a view.
static bool attach(Node *node, Expr *part) {
    const Node *reduction = part->tensor->producer;
    Dims own = part->tensor->shape;
    Dims index = load_index(part);
    Dims inverse;
    if (!is_true(load_guard(part)) || !invert_load(part, result_of(node)->shape, &inverse))
        return false;
    bool is_same_space =
        dims_equal(own, result_of(node)->shape) && dims_equal(index, index_over(own));
    if (is_same_space || node->value == part) {
        if (divides_an_axis(part) || shortens_columns(reduction, index, result_of(node)->shape))
            return false;
        node->value = replace(node->value, part, substitute_index(reduction->value, index));
        take_reduction(node, reduction, index);
        return true;
    }
    Expr *stand_in = new_variable(
        (Variable){.kind = VARIABLE_ACCUMULATOR, .type = part->type, .name = "result"});
    Expr *epilogue = substitute_index(replace(node->value, part, stand_in), inverse);
    Tensor *fused = map(own, replace(epilogue, stand_in, reduction->value));
    fused->is_constant = result_of(node)->is_constant;
    fused->producer->label = node->label;
    take_reduction(fused->producer, reduction, index_over(own));
    node->value = load(fused, index);
    node->label = NULL;
    return true;
}

// The node whose result a map copies as it is, if nothing else reads that; or NULL.
static Node *only_copied(const Node *node, const Table *users) {
    Tensor *result = result_of(node);
    Tensor *source = node->value->op == OP_LOAD ? node->value->tensor : NULL;
    Node *producer = source ? source->producer : NULL;
    if (!producer || producer->region != node->region || source->storage != STORAGE_WORKSPACE ||
        table_count(users, source) != 1 || result->whole ||
        !dims_equal(source->shape, result->shape) ||
        node->value != load(source, index_over(source->shape)))
        return NULL;
    return producer;
}

// A scan has no epilogue, but it can write straight to the tensor that only copies its result.
static bool take_scan(Node *node, const Table *users) {
    Tensor *result = result_of(node);
    const Node *scan = only_copied(node, users);
    if (!scan || scan->kind != NODE_SCAN)
        return false;
    absorb_origins(node, scan);
    node->kind = NODE_SCAN;
    node->scan = scan->scan;
    result->layout.is_fixed = true;
    return true;
}

// Likewise, the pieces of a concatenation can be written straight to the output that copies it.
static bool take_concat(Node *node, const Table *users) {
    Tensor *result = result_of(node);
    Node *concat = only_copied(node, users);
    if (!concat || concat->kind != NODE_CONCAT || result->storage != STORAGE_OUTPUT ||
        result_of(concat)->whole)
        return false;
    absorb_origins(node, concat);
    node->kind = NODE_CONCAT;
    node->operands = concat->operands;
    concat->operands = (Tensors){0};
    FOR_EACH (piece, node->operands)
        piece->whole = result;
    return true;
}

static bool attach_as_epilogue(Node *node, void *context) {
    Round *round = context;
    if (node->kind != NODE_MAP || node->is_operand_copy)
        return true;
    if (take_scan(node, &round->users) || take_concat(node, &round->users)) {
        round->changed = true;
        return true;
    }
    Site site = site_of(node, round);
    Exprs loads = node_loads(node);
    Expr *best = NULL;
    FOR_EACH (part, loads) {
        const Node *producer = part->tensor->producer;
        bool qualifies = producer && is_compute(producer) && producer->term &&
                         producer->region == node->region &&
                         part->tensor->storage == STORAGE_WORKSPACE &&
                         table_count(&round->users, part->tensor) == 1 &&
                         table_count(&site.load_counts, part->tensor) == 1 &&
                         producer->value->work_depth + node->value->work_depth < DEEPEST &&
                         site.operand_count + node_operands(producer).count <= MOST_OPERANDS;
        // Of two branches, the costlier hides an epilogue best.
        if (qualifies && (!best || typical_count(producer->extents) >
                                       typical_count(best->tensor->producer->extents)))
            best = part;
    }
    if (best && attach(node, best))
        round->changed = true;
    return true;
}

static bool run_round(Graph *graph, bool (*visit)(Node *, void *)) {
    Round round = {count_users(graph->body), false};
    visit_nodes(graph->body, visit, &round);
    if (round.changed)
        inline_views(graph);
    return round.changed;
}

void fuse(Graph *graph) {
    // Epilogues come first, so that an activation joins its convolution and not the next pool.
    enum { MOST_ROUNDS = 16 };
    for (int i = 0; i < MOST_ROUNDS; i++)
        if (!run_round(graph, attach_as_epilogue) && !run_round(graph, inline_maps_into))
            break;
}
