// Values stay in place only if their shapes are the same on every trip, and their buffers are
// planned. A block of the pool may move.
#include "compiler/plan/carried.h"

#include "compiler/plan/memory.h"

static bool is_planned(const Graph *graph, const Tensor *tensor) {
    return tensor->storage == STORAGE_WORKSPACE && !tensor->whole &&
           largest_bytes(graph, tensor_bytes(tensor));
}

bool is_stacked_in_place(const Graph *graph, const Node *loop, int position) {
    const Tensor *stack = loop->results.at[position];
    return is_planned(graph, stack) &&
           dims_equal(dims_from(stack->shape, 1), loop->loop.body->yields.at[position]->shape);
}

bool is_carried_in_place(const Graph *graph, const Node *loop, int position) {
    const Tensor *result = loop->results.at[position];
    const Tensor *sides[] = {loop->operands.at[position], loop->loop.body->yields.at[position]};
    for (int i = 0; i < COUNT_OF(sides); i++)
        if (!dims_equal(sides[i]->shape, result->shape) || !is_planned(graph, sides[i]))
            return false;
    return is_planned(graph, result);
}

Tensor *stack_holding(const Graph *graph, const Node *loop, const Tensor *yield) {
    for (int i = loop->operands.count; i < loop->results.count; i++)
        if (loop->loop.body->yields.at[i] == yield && is_stacked_in_place(graph, loop, i))
            return loop->results.at[i];
    return NULL;
}
