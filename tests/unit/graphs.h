// Small pieces of graph for the tests.
#pragma once

#include "compiler/ir/build.h"
#include "unit.h"

#define SHAPE(...) static_shape((const int64_t[]){__VA_ARGS__, -1})

static inline Dims static_shape(const int64_t *extents) {
    Dims shape = {0};
    while (*extents >= 0)
        dims_push(&shape, integer(*extents++));
    return shape;
}

static inline Expr *input_dim(const char *name, int64_t lo) {
    return new_variable((Variable){VARIABLE_INPUT_DIM, TYPE_I64, name, lo, MAX_EXTENT});
}

static inline Tensor *random_literal(Dims shape) {
    int64_t count = element_count(shape)->lo;
    float *values = NEW_ARRAY(float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)random_between(-64, 64) / 16;
    return literal(TYPE_F32, shape, values);
}

static inline Graph *begin_graph(void) {
    Graph *graph = NEW(Graph);
    graph->body = enter_region();
    return graph;
}

static inline Tensor *add_input(Graph *graph, Dims shape) {
    Tensor *input = new_tensor(TYPE_F32, shape);
    input->storage = STORAGE_INPUT;
    input->layout.is_fixed = true;
    PUSH(graph->inputs, (Port){"input", .tensor = input});
    return input;
}

static inline Tensor *add_output(Graph *graph, Tensor *tensor) {
    Tensor *output = fresh_copy(tensor);
    output->storage = STORAGE_OUTPUT;
    PUSH(graph->outputs, (Port){"output", .tensor = output});
    PUSH(graph->body->yields, output);
    return output;
}

static inline Expr *each(Tensor *tensor) {
    return load(tensor, index_over(tensor->shape));
}

static inline Tensor *matrix_product(Tensor *a, Tensor *b) {
    Dims shape = DIMS(a->shape.at[0], b->shape.at[1]);
    Dims depth = DIMS(a->shape.at[1]);
    Dims i = index_over(shape);
    Expr *k = reduction_over(depth).at[0];
    return contract(shape, depth, load(a, DIMS(i.at[0], k)), load(b, DIMS(k, i.at[1])));
}
