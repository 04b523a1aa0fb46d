#include "compiler/plan/memory.h"
#include "graphs.h"

SUITE(memory);

// Its size is constant, symbolic or unbounded.
static Buffer *random_buffer(Expr *dim) {
    Expr *sizes[] = {integer(random_between(0, 5000)), integer(64 * random_between(1, 4)),
                     times(dim, random_between(1, 100)), NULL};
    Buffer *buffer = NEW(Buffer);
    buffer->tensor = new_tensor(TYPE_U8, NO_DIMS);
    buffer->bytes = sizes[random_between(0, COUNT_OF(sizes) - 1)];
    buffer->first = (int)random_between(0, 30);
    buffer->last = buffer->first + (int)random_between(0, 10);
    return buffer;
}

static bool collide(const Buffer *a, const Buffer *b) {
    if (a->place != b->place || a->last < b->first || b->last < a->first)
        return false;
    if (a->place != PLACE_FIXED)
        return a->position == b->position;
    return MAX(a->position, b->position) <
           MIN(a->position + a->bytes->lo, b->position + b->bytes->lo);
}

static bool has_room(const MemoryPlan *plan, const Buffer *buffer, Expr *dim) {
    if (buffer->place == PLACE_POOL)
        return buffer->position < plan->pool_blocks;
    if (buffer->place == PLACE_SLOT)
        return replace(buffer->bytes, dim, integer(7))->lo <=
               replace(plan->slot_bytes.at[buffer->position], dim, integer(7))->lo;
    return buffer->position % BUFFER_ALIGNMENT == 0 &&
           buffer->position + buffer->bytes->lo <= plan->fixed_bytes;
}

Test(memory, live_buffers_never_overlap) {
    Expr *dim = input_dim("n", 0);
    for (int round = 0; round < 300; round++) {
        MemoryPlan plan = {0};
        while (plan.buffers.count < 50)
            PUSH(plan.buffers, random_buffer(dim));
        place_buffers(&plan);
        FOR_EACH (buffer, plan.buffers) {
            CHECK(has_room(&plan, buffer, dim), "%s", dump_memory(&plan));
            FOR_EACH (other, plan.buffers)
                CHECK(other == buffer || !collide(buffer, other), "%s", dump_memory(&plan));
        }
    }
}

static Tensor *layers(Tensor *x, int count) {
    while (count--)
        x = matrix_product(x, x);
    return x;
}

Test(memory, a_chain_needs_only_two_buffers) {
    Graph *graph = begin_graph();
    add_output(graph, layers(add_input(graph, SHAPE(16, 16)), 10));
    cr_expect_eq(plan_memory(&(Plan){graph}, false)->fixed_bytes, 2 * sizeof(float[16][16]));
}

Test(memory, a_skip_connection_stays_live) {
    Graph *graph = begin_graph();
    Tensor *early = layers(add_input(graph, SHAPE(16, 16)), 1);
    add_output(graph, matrix_product(layers(early, 10), early));
    cr_expect_eq(plan_memory(&(Plan){graph}, false)->fixed_bytes, 3 * sizeof(float[16][16]));
}
