// Sums over a whole batch: a norm's statistics, and the gradients of its scale, of a bias, or of
// weights with few elements. They read much and give little, so memory bounds them.
//
// Such a sum is cut into chunks of consecutive terms, each with a partial result (split-K). A task
// then reads one stretch of memory, and can compute its operands in scratch. The chunks follow from
// the shapes alone, so the result is the same on any number of threads. Two sums over the same data
// share their chunks, and so read it once.
#include "compiler/passes/passes.h"

// A chunk takes single places of the outer reduction axes, a stretch of one, and all the others.
typedef struct {
    Dims counts, extents;
    Dims shape;      // of the partial results: the sum's own, then `counts`
    AxisValues term; // the sum's reduction axes, in terms of those of the partial results
} Chunks;

static bool cut_into_chunks(const Node *node, double terms, Chunks *it) {
    Dims whole = node->extents;
    int axis = 0;
    while (typical_count(dims_from(whole, axis + 1)) > terms)
        axis++;
    // An open axis has no known divisors.
    int64_t step = 1;
    if (is_constant(whole.at[axis]))
        step =
            MIN((int64_t)(terms / typical_count(dims_from(whole, axis + 1))), whole.at[axis]->lo);
    while (whole.at[axis]->lo % step)
        step--;
    it->counts = dims_join(dims_slice(whole, 0, axis), DIMS(divide(whole.at[axis], integer(step))));
    it->extents = dims_join(step > 1 ? DIMS(integer(step)) : NO_DIMS, dims_from(whole, axis + 1));
    int rank = result_of(node)->shape.rank;
    if (4 * typical_count(it->extents) < terms || typical_count(it->counts) < 2 ||
        rank + it->counts.rank >= MAX_RANK)
        return false;
    it->shape = dims_join(result_of(node)->shape, it->counts);
    Dims chunk = dims_from(index_over(it->shape), rank);
    Dims k = dims_join(step > 1 ? NO_DIMS : DIMS(integer(0)), reduction_over(it->extents));
    chunk.at[axis] = add(times(chunk.at[axis], step), k.at[0]);
    Dims place = dims_join(chunk, dims_from(k, 1));
    for (int i = 0; i < place.rank; i++)
        it->term.at[MAX_RANK + i] = place.at[i];
    return true;
}

// The chunks lie outermost, and `inner` innermost.
static void lay_out_partials(Tensor *partial, const Tensor *sum, const Chunks *chunks, int inner) {
    int *order = partial->layout.order;
    for (int axis = sum->shape.rank; axis < chunks->shape.rank; axis++)
        *order++ = axis;
    for (int i = 0; i < sum->shape.rank; i++)
        if (sum->layout.order[i] != inner)
            *order++ = sum->layout.order[i];
    if (partial->shape.rank > chunks->shape.rank)
        *order++ = chunks->shape.rank;
    *order = inner;
    partial->layout.is_fixed = true;
}

// Where a sum reads its partial results.
static Dims partial_index(const Node *node, const Chunks *chunks) {
    return dims_join(index_over(result_of(node)->shape), reduction_over(chunks->counts));
}

static void become_sum_of(Node *node, const Chunks *chunks, Expr *term) {
    node->kind = NODE_REDUCE;
    node->extents = chunks->counts;
    node->term = term;
    node->factor = NULL;
    node->convolution = NULL;
}

// How many elements of its largest operand one term of all the node's sums reads.
static double elements_per_term(const Node *node, const Expr *operand) {
    return typical_count(operand->tensor->shape) / typical_count(node->extents);
}

static bool reads_from_memory(const Node *node, const Machine *machine) {
    enum { FEWEST_TERMS = 512 };
    if (!is_compute(node) || !node->term || node->combine != OP_ADD || !is_kernel(node) ||
        node->term->type != TYPE_F32 || !main_load(node) ||
        typical_count(node->extents) < FEWEST_TERMS)
        return false;
    double elements = typical_count(main_load(node)->tensor->shape);
    if (node->factor && node->factor->op == OP_LOAD)
        elements += typical_count(node->factor->tensor->shape);
    return elements * sizeof(float) > 2.0 * (double)machine->l2_bytes;
}

// ---- Products

static void cut_product(Node *node, const Machine *machine) {
    if (node->term->op != OP_LOAD || node->factor->op != OP_LOAD ||
        reads_only_weights(node->factor))
        return;
    sort_reduction(node);
    double each = elements_per_term(node, node->term) + elements_per_term(node, node->factor);
    double room = machine->costs.cache_share.reread * (double)machine->l2_bytes / sizeof(float);
    Chunks chunks = {0};
    if (!cut_into_chunks(node, MAX(room / each, 1), &chunks) ||
        2 * typical_count(result_of(node)->shape) > each * typical_count(chunks.extents))
        return;
    Tensor *partial = contract(chunks.shape, chunks.extents, substitute(node->term, &chunks.term),
                               substitute(node->factor, &chunks.term));
    lay_out_partials(partial, result_of(node), &chunks, column_axis(node));
    become_sum_of(node, &chunks, load(partial, partial_index(node, &chunks)));
}

// ---- Sums of columns

// The axis of the result along which the data are contiguous, or -1.
static int contiguous_axis(const Node *node) {
    Dims shape = result_of(node)->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (typical_stride(main_load(node), axis, shape.at[axis]) == 1 &&
            contiguous_reduction_axis(node, -1) < 0)
            return axis;
    return -1;
}

// The m of a sum of (x - m)^2, if `sum` is that of x.
static Expr *centre_of(const Node *squares, const Node *sum) {
    const Expr *term = squares->term;
    const Expr *deviation =
        term->op == OP_MUL && term->args[0] == term->args[1] ? term->args[0] : term;
    bool fits = deviation != term && deviation->op == OP_SUB && deviation->args[0] == sum->term &&
                !(deviation->args[1]->axes >> MAX_RANK);
    return fits ? deviation->args[1] : NULL;
}

// A later sum over the same data, whose terms are known by the time that `nodes` begin.
static Node *find_partner(Nodes nodes, const Machine *machine) {
    enum { FARTHEST = 8 };
    const Node *first = nodes.at[0];
    Table later = {0};
    for (int i = 1; i < MIN(nodes.count, FARTHEST) && is_compute(nodes.at[i]); i++) {
        Node *node = nodes.at[i];
        table_add(&later, tensor_owner(result_of(nodes.at[i - 1])));
        if (node->kind != NODE_REDUCE || !reads_from_memory(node, machine) ||
            !dims_equal(node->extents, first->extents) ||
            !dims_equal(result_of(node)->shape, result_of(first)->shape))
            continue;
        bool is_ready = expr_contains(node->term, main_load(first));
        Exprs loads = parts_of(node->term, OP_LOAD);
        FOR_EACH (part, loads)
            is_ready &= !table_get(&later, tensor_owner(part->tensor)) &&
                        part->tensor->storage != STORAGE_STATE;
        if (is_ready || centre_of(node, first))
            return node;
    }
    return NULL;
}

// The first term of each chunk, over the partial results' axes. It is finite.
static Expr *first_term(const Node *node, const Chunks *chunks) {
    AxisValues start = {0};
    for (int axis = 0; axis < chunks->extents.rank; axis++)
        start.at[MAX_RANK + axis] = integer(0);
    Expr *x = substitute(substitute(node->term, &chunks->term), &start);
    return choose(less(unary(OP_ABS, x), highest(x->type)), x, like(x, 0));
}

// The mean is not known yet, so a chunk sums the deviations from its own first term, and their
// squares. That lies within the data, so little cancels when they are moved to the mean.
static void cut_pair(Node *const *pair, const Chunks *chunks, int inner) {
    Expr *centre = centre_of(pair[1], pair[0]);
    Expr *shift = centre ? first_term(pair[0], chunks) : NULL;
    Expr *terms[2];
    for (int i = 0; i < 2; i++)
        terms[i] = substitute(pair[i]->term, &chunks->term);
    if (centre) {
        terms[0] = sub(terms[0], shift);
        terms[1] = mul(terms[0], terms[0]);
    }
    Dims shape = dims_join(chunks->shape, DIMS(integer(2)));
    Tensor *partial = reduce(OP_ADD, shape, chunks->extents,
                             pick(index_over(shape).at[shape.rank - 1], (Exprs){terms, 2}));
    lay_out_partials(partial, result_of(pair[0]), chunks, inner);
    absorb_origins(partial->producer, pair[1]);
    Dims index = partial_index(pair[0], chunks);
    for (int i = 0; i < 2; i++)
        terms[i] = load(partial, dims_join(index, DIMS(integer(i))));
    if (centre) {
        Expr *count = cast(TYPE_F32, element_count(chunks->extents));
        shift = substitute_index(shift, index);
        Expr *gap = sub(shift, centre);
        terms[1] = add(terms[1], mul(gap, add(add(terms[0], terms[0]), mul(gap, count))));
        terms[0] = add(terms[0], mul(shift, count));
    }
    for (int i = 0; i < 2; i++)
        become_sum_of(pair[i], chunks, terms[i]);
}

// `nodes` begin with the sum.
static void cut_columns(Nodes nodes, const Machine *machine) {
    enum { FEWEST_TERMS = 112, FEWEST_ELEMENTS = 8 << 10 };
    Node *pair[] = {nodes.at[0], find_partner(nodes, machine)};
    const Tensor *result = result_of(pair[0]);
    int inner = contiguous_axis(pair[0]);
    double each = elements_per_term(pair[0], main_load(pair[0]));
    double terms = MAX(FEWEST_TERMS * typical_count(result->shape), FEWEST_ELEMENTS) / each;
    Chunks chunks = {0};
    if (inner < 0 || !cut_into_chunks(pair[0], MAX(terms, FEWEST_TERMS), &chunks))
        return;
    // An empty chunk has no first term.
    if (pair[1] && element_count(chunks.extents)->lo > 0) {
        cut_pair(pair, &chunks, inner);
        return;
    }
    Tensor *partial =
        reduce(OP_ADD, chunks.shape, chunks.extents, substitute(pair[0]->term, &chunks.term));
    lay_out_partials(partial, result, &chunks, inner);
    become_sum_of(pair[0], &chunks, load(partial, partial_index(pair[0], &chunks)));
}

// Whether one sum runs over the whole of its data's outermost axis, as over a batch.
static bool sums_over_batch(const Node *node) {
    const Expr *data = main_load(node);
    int outermost = data->tensor->layout.order[0];
    return data->tensor->shape.rank && data->args[outermost]->axes >> MAX_RANK;
}

static void cut_in_region(Region *region, const Machine *machine) {
    Nodes nodes = region->nodes;
    region->nodes = (Nodes){0};
    FOR_EACH (node, nodes) {
        *cursor() = (Cursor){region, node->label, node->origins};
        if (reads_from_memory(node, machine) && sums_over_batch(node)) {
            if (node->kind == NODE_CONTRACT)
                cut_product(node, machine);
            else
                cut_columns((Nodes){nodes.at + node_index, nodes.count - node_index}, machine);
        }
        PUSH(region->nodes, node);
        FOR_EACH (inner, regions_of(node))
            cut_in_region(inner, machine);
    }
}

void cut_batch_sums(Graph *graph, const PassSettings *settings) {
    cut_in_region(graph->body, settings->machine);
}
