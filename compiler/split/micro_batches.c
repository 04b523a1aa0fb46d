// Micro-batches need a dimension to divide. And for inference they must not change the result, so
// this proves, node by node, that each example is computed from itself alone.
#include "compiler/split/steps.h"

#include "compiler/passes/passes.h"
#include "compiler/support/text.h"

// The axis along which a tensor lists the examples, with `span` places for each.
typedef struct {
    int axis; // NOT_BATCHED or UNKNOWN_AXIS if there is none
    Expr *span;
} BatchAxis;

enum { NOT_BATCHED = -1, UNKNOWN_AXIS = -2 };

static BatchAxis batch_axis(Dims shape, Expr *batch) {
    BatchAxis found = {NOT_BATCHED};
    for (int axis = 0; axis < shape.rank; axis++) {
        Expr *extent = spelled_out(shape.at[axis]);
        if (!expr_contains(extent, batch))
            continue;
        Expr *span = replace(extent, batch, integer(1));
        if (found.span || extent != mul(batch, span))
            return (BatchAxis){UNKNOWN_AXIS};
        found = (BatchAxis){axis, span};
    }
    return found;
}

typedef struct {
    Expr *batch, *example;
    bool mixes;
} Proof;

// Makes a load from the example's own places one from the first example's.
static Expr *as_first_example(Expr *part, void *context) {
    Proof *proof = context;
    BatchAxis it = part->op == OP_LOAD ? batch_axis(part->tensor->shape, proof->batch)
                                       : (BatchAxis){NOT_BATCHED};
    proof->mixes |= it.axis == UNKNOWN_AXIS;
    if (!it.span)
        return part;
    Dims index = load_index(part);
    proof->mixes |= divide(index.at[it.axis], it.span) != proof->example;
    index.at[it.axis] = sub(index.at[it.axis], mul(proof->example, it.span));
    return load_if(load_guard(part), part->tensor, index);
}

// What is then left of a formula may tell neither which example it is for, nor how many there are.
static bool formulas_keep_apart(const Node *node, BatchAxis own, Expr *batch) {
    Proof proof = {batch, axis_variable(2 * MAX_RANK - 1, batch)};
    Exprs formulas = node_exprs(node);
    FOR_EACH (formula, formulas) {
        Expr *e = spelled_out(formula);
        if (own.span)
            e = substitute_axis(
                e, own.axis, add(mul(proof.example, own.span), axis_variable(own.axis, own.span)));
        e = rewrite(&(Rewriter){as_first_example, &proof, HAS_LOAD, {0}}, e);
        proof.mixes |= expr_contains(e, proof.example) || expr_contains(e, batch);
    }
    return !proof.mixes;
}

static bool keeps_examples_apart(const Node *node, Expr *batch) {
    bool is_check = node->kind == NODE_CHECK ||
                    (node->kind == NODE_REDUCE && node->label && same_text(node->label, "check"));
    if (is_check || (node->kind == NODE_DIM && node->dim.symbol->variable->meaning))
        return true;
    BatchAxis own = {NOT_BATCHED};
    FOR_EACH (result, node->results) {
        BatchAxis it = batch_axis(result->shape, batch);
        if (it.axis == UNKNOWN_AXIS ||
            (it.span && result->whole &&
             result->shape.at[it.axis] != result->whole->shape.at[it.axis]))
            return false;
        own = it.span ? it : own;
    }
    if (node->kind == NODE_SCAN)
        return (!own.span || !is_value(node->scan.lines.at[own.axis], 1)) &&
               formulas_keep_apart(node, own, batch);
    if (own.span && (node->kind == NODE_SCATTER || node->kind == NODE_PROGRAM))
        return false;
    return batch_axis(node_extents(node), batch).axis == NOT_BATCHED &&
           formulas_keep_apart(node, regions_of(node).count ? (BatchAxis){NOT_BATCHED} : own,
                               batch);
}

static Expr *inline_index_formula(Expr *part, void *context) {
    (void)context;
    const Node *producer = part->op == OP_LOAD ? part->tensor->producer : NULL;
    return producer && producer->kind == NODE_MAP && !(producer->value->flags & HAS_LOAD)
               ? inline_load(part)
               : part;
}

// Exporters index with ranges and shapes, which mean something only once they are inlined.
static void expect_examples_apart(const Graph *graph, Expr *batch) {
    Graph *copy = copy_graph(graph);
    Nodes nodes = all_nodes(copy->body);
    Rewriter inliner = {inline_index_formula, NULL, HAS_LOAD, {0}};
    FOR_EACH (node, nodes)
        if (is_compute(node))
            rewrite_node(node, &inliner);
    inline_views(copy);
    nodes = all_nodes(copy->body);
    FOR_EACH (node, nodes)
        if (!keeps_examples_apart(node, batch))
            fail("--micro-batch: dnnc cannot tell that %s keeps the examples of a batch apart",
                 node->origins.count ? LAST(node->origins) : "the model");
}

static void expect_plain_tensors(Ports ports) {
    FOR_EACH (port, ports)
        if (port.role != ROLE_TENSOR)
            fail("--micro-batch: '%s' holds strings, a sequence or an optional, which it cannot "
                 "divide",
                 port.name);
}

// Whether the examples lie one after another, and the port's sizes are known before a run.
static bool lists_examples(Port port, Expr *batch) {
    BatchAxis it = batch_axis(port.tensor->shape, batch);
    return port.role == ROLE_TENSOR && it.axis == 0 && is_value(it.span, 1) &&
           !(spelled_out(element_count(port.tensor->shape))->flags & HAS_SYMBOL);
}

static Expr *find_batch(const Graph *graph) {
    Expr *batch = NULL;
    FOR_EACH (port, graph->inputs) {
        if (!port.tensor->shape.rank)
            continue;
        batch = batch ? batch : port.tensor->shape.at[0];
        if (is_constant(batch) || batch->lo > 1)
            fail("--micro-batch: the first axis of input '%s' must be open, and allow a size of 1",
                 port.name);
        if (!lists_examples(port, batch))
            fail("--micro-batch: all inputs must have one dimension as their first axis and "
                 "nowhere else, but '%s' is %s",
                 port.name, dims_text(port.tensor->shape));
    }
    if (!batch)
        fail("--micro-batch: the model has no input with a first axis");
    return batch;
}

void plan_micro_batches(Split *split, const Graph *graph) {
    if (graph->states.count)
        fail("--micro-batch: a model that keeps state takes its whole batch at once");
    expect_plain_tensors(graph->inputs);
    if (!graph->training)
        expect_plain_tensors(graph->outputs);
    Expr *batch = split->batch = find_batch(graph);
    split->cuts_outputs = true;
    FOR_EACH (port, graph->outputs) {
        split->cuts_outputs &= lists_examples(port, batch);
        if (!split->cuts_outputs && !graph->training)
            fail("--micro-batch: output '%s' must have the batch as its first axis, and other "
                 "sizes that the inputs decide",
                 port.name);
    }
    // In training a micro-batch is a batch of its own, as for a model that is whole.
    if (!graph->training)
        expect_examples_apart(graph, batch);
    set_typical_value(batch, MIN(split->micro_batch, batch->hi));
}
