#include "compiler/ir/evaluate.h"
#include "compiler/passes/passes.h"
#include "graphs.h"

SUITE(passes);

static Tensor *relu(Tensor *x) {
    return map(x->shape, maximum(each(x), number(TYPE_F32, 0)));
}

static Tensor *per_column(Op op, Tensor *x, Tensor *operand) {
    Expr *column = index_over(x->shape).at[1];
    return map(x->shape, binary(op, each(x), load(operand, DIMS(column))));
}

static Nodes optimized(Graph *graph) {
    inline_views(graph);
    fold_constants(graph);
    fuse(graph);
    fold_scales(graph);
    verify_graph(graph);
    return all_nodes(graph->body);
}

Test(passes, a_chain_of_maps_becomes_one) {
    Graph *graph = begin_graph();
    Tensor *x = add_input(graph, SHAPE(5, 7));
    Tensor *shifted = per_column(OP_ADD, relu(x), random_literal(SHAPE(7)));
    add_output(graph, map(x->shape, unary(OP_TANH, each(shifted))));
    cr_expect_eq(optimized(graph).count, 1, "%s", dump_graph(graph));
}

Test(passes, what_no_output_needs_is_removed) {
    Graph *graph = begin_graph();
    Tensor *x = add_input(graph, SHAPE(5, 5));
    matrix_product(x, x);
    add_output(graph, x);
    prune(graph);
    cr_expect_eq(all_nodes(graph->body).count, 1);
}

Test(passes, constants_are_folded_unless_they_grow) {
    Graph *graph = begin_graph();
    Tensor *row = relu(random_literal(SHAPE(1000)));
    Dims square = SHAPE(1000, 1000);
    Tensor *tiled = map(square, load(row, dims_from(index_over(square), 1)));
    add_output(graph, tiled);
    fold_constants(graph);
    cr_expect_eq(row->storage, STORAGE_WEIGHTS);
    cr_expect_neq(tiled->storage, STORAGE_WEIGHTS);
}

Test(passes, arithmetic_stays_out_of_what_a_contraction_rereads) {
    Graph *graph = begin_graph();
    Tensor *x = add_input(graph, SHAPE(64, 64));
    Tensor *costly = map(x->shape, unary(OP_EXP, each(x)));
    add_output(graph, matrix_product(costly, random_literal(SHAPE(64, 64))));
    Nodes nodes = optimized(graph);
    cr_assert_eq(nodes.count, 2, "%s", dump_graph(graph));
    cr_expect_eq(LAST(nodes)->term->op, OP_LOAD);
}

Test(passes, batch_norm_folds_into_the_weights_and_keeps_the_result) {
    Graph *graph = begin_graph();
    Tensor *x = add_input(graph, SHAPE(3, 5));
    Tensor *weights = random_literal(SHAPE(5, 4));
    Tensor *bias = random_literal(SHAPE(4));
    Tensor *scale = random_literal(SHAPE(4));
    Tensor *shift = random_literal(SHAPE(4));
    Tensor *dense = per_column(OP_ADD, matrix_product(x, weights), bias);
    Tensor *output =
        add_output(graph, relu(per_column(OP_ADD, per_column(OP_MUL, dense, scale), shift)));

    Nodes nodes = optimized(graph);
    cr_assert_eq(nodes.count, 1, "%s", dump_graph(graph));
    cr_assert_eq(nodes.at[0]->kind, NODE_CONTRACT);
    Exprs products = parts_of(nodes.at[0]->value, OP_MUL);
    FOR_EACH (product, products)
        cr_expect_not(product->flags & HAS_ACCUMULATOR, "the sum is still scaled");

    // Given its input, the optimised graph is a constant. These small fractions never round.
    x->data = tensor_data(random_literal(x->shape));
    x->is_constant = output->is_constant = true;
    for (int i = 0; i < 3 * 4; i++) {
        int column = i % 4;
        float sum = ((const float *)bias->data)[column];
        for (int k = 0; k < 5; k++)
            sum += ((const float *)x->data)[i / 4 * 5 + k] *
                   ((const float *)weights->data)[k * 4 + column];
        sum = sum * ((const float *)scale->data)[column] + ((const float *)shift->data)[column];
        cr_expect_eq(((const float *)tensor_data(output))[i], MAX(sum, 0));
    }
}

Test(passes, a_scale_after_an_activation_stays_out_of_the_weights) {
    Graph *graph = begin_graph();
    Tensor *dense = matrix_product(add_input(graph, SHAPE(3, 5)), random_literal(SHAPE(5, 4)));
    add_output(graph, per_column(OP_MUL, relu(dense), random_literal(SHAPE(4))));
    Nodes nodes = optimized(graph);
    cr_expect_eq(nodes.at[0]->factor->op, OP_LOAD, "%s", dump_graph(graph));
}
