// Each verifier must pass what is sound, and name the rule that something broken breaks.
#include "compiler/plan/footprint.h"
#include "graphs.h"

#include <string.h>

SUITE(verifiers);

static void expect_failure(void (*verify)(void *), void *argument, const char *rule) {
    const Failure *failure = attempt(verify, argument);
    cr_assert_not_null(failure, "nothing broke the rule '%s'", rule);
    cr_expect_not_null(strstr(failure->message, rule), "%s", failure->message);
}

static void verify_a_plan(void *plan) {
    verify_plan(plan);
}

// All of the graph's nodes as one kernel, in blocks of rows; or whole, if that is 0.
static Plan *one_kernel(const Graph *graph, int64_t rows) {
    const Footprint *footprints[MOST_STAGES];
    Nodes nodes = graph->body->nodes;
    FOR_EACH (node, nodes)
        footprints[node_index] = footprint_of(graph, node, new_tile(TILE_WINDOW, 1));
    KernelPlan *kernel = NEW(KernelPlan);
    set_stages(kernel, &(Run){graph, footprints, nodes.count}, (int64_t[MAX_RANK]){rows});
    Plan *plan = NEW(Plan);
    plan->graph = graph;
    add_kernel_plan(plan, kernel);
    return plan;
}

// x less its sum along one axis.
static Graph *centred(Expr *rows, int axis) {
    Graph *graph = begin_graph();
    Tensor *x = add_input(graph, DIMS(rows, integer(40)));
    Dims sums = dims_with(x->shape, axis, integer(1));
    Dims length = DIMS(x->shape.at[axis]);
    Dims place = dims_with(index_over(sums), axis, reduction_over(length).at[0]);
    Tensor *sum = reduce(OP_ADD, sums, length, load(x, place));
    add_output(graph, map(x->shape, sub(each(x), each(sum))));
    return graph;
}

Test(verifiers, work_that_follows_the_blocks_keeps_the_bound) {
    cr_expect_null(attempt(verify_a_plan, one_kernel(centred(input_dim("n", 0), 1), 8)));
}

Test(verifiers, one_task_may_sum_a_whole_open_axis) {
    cr_expect_null(attempt(verify_a_plan, one_kernel(centred(input_dim("n", 0), 0), 0)));
}

Test(verifiers, each_of_many_tasks_may_not) {
    Expr *n = input_dim("n", 0);
    Expr *lengths[] = {n, divide(plus(n, 1), integer(2)), add(n, input_dim("m", 0))};
    for (int i = 0; i < COUNT_OF(lengths); i++)
        expect_failure(verify_a_plan, one_kernel(centred(lengths[i], 0), 128), "repeat work");
}

Test(verifiers, attention_may_copy_all_its_keys_for_each_block_of_queries) {
    Graph *graph = begin_graph();
    Expr *tokens = input_dim("tokens", 0);
    Tensor *queries = add_input(graph, DIMS(tokens, integer(16)));
    Tensor *keys = add_input(graph, DIMS(add(input_dim("past", 0), tokens), integer(16)));
    add_output(graph, matrix_product(queries, move_axis(keys, 0, 1)));
    cr_expect_null(attempt(verify_a_plan, one_kernel(graph, 8)));
}

Test(verifiers, a_stage_must_cover_what_is_read_of_it) {
    Plan *plan = one_kernel(centred(integer(64), 1), 8);
    plan->kernels.at[0]->stages.at[0].spans[0].size--;
    expect_failure(verify_a_plan, plan, "has not computed");
}

typedef struct {
    Code code;
    Expr *item;
} Body;

static void verify_a_body(void *context) {
    const Body *body = context;
    Table given = {0};
    table_add(&given, body->item);
    verify_stmts("a test", body->code.top, &given, body->item);
}

static Body new_body(void) {
    return (Body){.item = new_variable((Variable){VARIABLE_FIXED, TYPE_I64, "item", 0, 63})};
}

Test(verifiers, a_counter_ends_with_its_loop) {
    Body body = new_body();
    Expr *total = mutable(&body.code, "total", integer(0));
    Expr *counter = begin_for(&body.code, "i", integer(0), integer(4));
    assign(&body.code, total, add(total, counter));
    end(&body.code);
    cr_expect_null(attempt(verify_a_body, &body));
    assign(&body.code, total, counter);
    expect_failure(verify_a_body, &body, "outside its scope");
}

Test(verifiers, every_work_item_must_reach_a_barrier) {
    Body body = new_body();
    begin_for(&body.code, "i", integer(0), integer(4));
    emit(&body.code, (Stmt){.kind = STMT_BARRIER});
    end(&body.code);
    cr_expect_null(attempt(verify_a_body, &body));
    begin_if(&body.code, less(let(&body.code, "slice", divide(body.item, integer(8))), integer(1)));
    emit(&body.code, (Stmt){.kind = STMT_BARRIER});
    end(&body.code);
    expect_failure(verify_a_body, &body, "barrier");
}
