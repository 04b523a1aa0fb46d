// The primitives whose steps depend on one another, and programs.
#include "compiler/ir/build.h"

static Tensor *finish_steps(Node *node) {
    result_of(node)->layout.is_fixed = true;
    PUSH(node->region->nodes, node);
    settle_constancy(node);
    return result_of(node);
}

static void start_as_copy(Node *node, Tensor *result, Tensor *initial) {
    add_piece(node, result, dims_filled(result->shape.rank, integer(0)), fresh_copy(initial));
}

Tensor *scan(Op combine, Tensor *x, Expr *axis, bool exclusive, bool reverse) {
    Dims lines = x->shape;
    for (int a = 0; a < lines.rank; a++)
        lines.at[a] = as_extent(choose(equal(axis, integer(a)), integer(1), x->shape.at[a]),
                                maximum(x->shape.at[a], integer(1)));
    Node *node = new_node(NODE_SCAN);
    node->scan =
        (ScanNode){load(x, index_over(x->shape)), axis, lines, combine, exclusive, reverse};
    add_result(node, x->type, x->shape);
    return finish_steps(node);
}

Tensor *scatter_updates(Op combine, Tensor *initial, Dims target, Tensor *updates,
                        unsigned ordered_axes) {
    if (updates->type != initial->type)
        fail("the updates are %s, but the data is %s", type_name(updates->type),
             type_name(initial->type));
    if (target.rank != initial->shape.rank)
        fail("a tensor has rank %d where rank %d is needed", initial->shape.rank, target.rank);
    Node *node = new_node(NODE_SCATTER);
    node->scatter = (ScatterNode){updates->shape, target, load(updates, index_over(updates->shape)),
                                  combine, ordered_axes};
    start_as_copy(node, add_result(node, initial->type, initial->shape), initial);
    return finish_steps(node);
}

static Node *new_sort(Tensor *keys, Expr *count, bool descending) {
    Dims rows = dims_slice(keys->shape, 0, keys->shape.rank - 2);
    Dims extents = dims_from(keys->shape, rows.rank);
    Node *node = new_node(NODE_SORT);
    node->sort = (SortNode){load(keys, dims_join(index_over(rows), reduction_over(extents))),
                            extents, descending};
    add_result(node, TYPE_I64, dims_join(rows, DIMS(count)));
    return node;
}

Tensor *first_in_order(Tensor *keys, Expr *count, bool descending) {
    return finish_steps(new_sort(keys, count, descending));
}

Tensor *first_without_clashes(Tensor *keys, Expr *count, Expr *threshold, Expr *clashes) {
    Node *node = new_sort(keys, count, true);
    node->sort.threshold = threshold;
    node->sort.clashes = clashes;
    Tensor *result = finish_steps(node);
    result->is_constant = false; // the evaluator knows no clashes
    return result;
}

Dims pair_of_items(Expr *items) {
    return dims_remove(reduction_over(DIMS(items, integer(1), items)), 1);
}

Program *begin_program(Dims parallel) {
    Program *program = NEW(Program);
    program->node = new_node(NODE_PROGRAM);
    program->node->program.extents = parallel;
    return program;
}

Tensor *program_result(Program *program, Type type, Dims shape) {
    Tensor *result = add_result(program->node, type, shape);
    result->is_mutable = result->layout.is_fixed = true;
    return result;
}

Tensor *program_result_from(Program *program, Tensor *initial) {
    Tensor *result = program_result(program, initial->type, initial->shape);
    start_as_copy(program->node, result, initial);
    return result;
}

void end_program(Program *program) {
    ASSERT(program->code.open.count == 0);
    program->node->program.body = program->code.top;
    PUSH(program->node->region->nodes, program->node);
}
