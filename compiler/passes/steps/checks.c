// A check on data is a reduction to one flag, which the host reads. A device stands still while it
// does, so the checks that may wait are read together: when the host has to wait anyway, before the
// state is changed, or at the end of the run. Until then, the device keeps the number of the first
// that has failed, and loops and branches pass that number out as one more result.
#include "compiler/passes/steps/steps.h"

typedef struct {
    Expr *holds; // on the device
    Node *read;  // that brings it to the host; NULL if the check comes from an inner region
    Node *check;
} Waiting;

typedef LIST(Waiting) Queue;

// Never a weight, since a region yields it, or a loop writes over it.
static Tensor *stored(Expr *number) {
    Tensor *tensor = map(NO_DIMS, number);
    tensor->is_constant = false;
    return tensor;
}

// The number of the first check that has failed, counting on from `before`; or else 0.
static Expr *first_failure(Queue queue, int before) {
    enum { AT_ONCE = MOST_OPERANDS - 2 }; // a kernel can take only so many buffers
    Expr *first = number(TYPE_I32, 0);
    for (int i = queue.count - 1; i >= 0; i--) {
        first = choose(queue.at[i].holds, first, like(first, before + i + 1));
        first = i && i % AT_ONCE == 0 ? element(stored(first)) : first;
    }
    return first;
}

static void continue_in(Region *region) {
    *cursor() = (Cursor){region, "first_failure"};
}

static void settle(Queue *queue, Region *region) {
    continue_in(region);
    if (queue->count == 1 && queue->at[0].read) {
        PUSH(region->nodes, queue->at[0].read);
    } else if (queue->count) {
        Expr *first = read_on_host(stored(first_failure(*queue, 0)));
        FOR_EACH (waiting, *queue)
            waiting.check->check.condition = differ(first, like(first, waiting_index + 1));
    }
    FOR_EACH (waiting, *queue) {
        waiting.check->region = region;
        PUSH(region->nodes, waiting.check);
    }
    queue->count = 0;
}

static bool reads_on_host(const Node *node) {
    return node->kind == NODE_DIM && node->dim.value->op == OP_LOAD;
}

// A cache only grows, and a failed run leaves its length as it was.
static bool overwrites_state(const Graph *graph, const Node *node) {
    FOR_EACH (result, node->results) {
        const Tensor *owner = tensor_owner(result);
        bool is_cache = false;
        FOR_EACH (state, graph->states)
            is_cache |=
                state.capacity && tensor_owner(graph->outputs.at[state.output].tensor) == owner;
        if (owner->storage == STORAGE_STATE && !is_cache)
            return true;
    }
    return false;
}

// The check that only this read serves, if it may wait. It is the node that follows.
static Node *patient_check(Nodes nodes, int position) {
    const Node *read = nodes.at[position];
    Node *check = position + 1 < nodes.count ? nodes.at[position + 1] : NULL;
    return reads_on_host(read) && check && check->kind == NODE_CHECK && check->check.may_wait &&
                   check->check.condition == cast(TYPE_BOOL, read->dim.symbol)
               ? check
               : NULL;
}

// Whether the checks before a node must be read first. The host must not act on a value that comes
// from a bad index, and a run that fails must leave the state as it was.
static bool is_barrier(const Graph *graph, const Node *node) {
    FOR_EACH (region, regions_of(node))
        FOR_EACH (inner, region->nodes)
            if (!patient_check(region->nodes, inner_index) && is_barrier(graph, inner))
                return true;
    return reads_on_host(node) || overwrites_state(graph, node);
}

static void move_last_to(Tensors list, int position) {
    Tensor *last = LAST(list);
    for (int i = list.count - 1; i > position; i--)
        list.at[i] = list.at[i - 1];
    list.at[position] = last;
}

// A loop carries the number, and keeps the first that is not 0.
static Tensor *carry_failure(Node *loop, Queue inner) {
    Region *body = loop->loop.body;
    int position = loop->operands.count;
    continue_in(loop->region);
    PUSH(loop->operands, stored(number(TYPE_I32, 0)));
    Tensor *failure = add_result(loop, TYPE_I32, NO_DIMS);
    continue_in(body);
    Expr *earlier = element(failure);
    PUSH(body->yields, stored(choose(cast(TYPE_BOOL, earlier), earlier, first_failure(inner, 0))));
    move_last_to(loop->results, position);
    move_last_to(body->yields, position);
    return failure;
}

static Tensor *yield_failure(Node *branch, const Queue inner[2]) {
    FOR_EACH (region, regions_of(branch)) {
        continue_in(region);
        PUSH(region->yields,
             stored(first_failure(inner[region_index], region_index ? inner[0].count : 0)));
    }
    return add_result(branch, TYPE_I32, NO_DIMS);
}

static Queue defer_in(const Graph *graph, Region *region);

// The checks of a node's regions join the queue, unless they have to be read in there.
static void defer_around(const Graph *graph, Node *node, Queue *queue) {
    bool must_read = is_barrier(graph, node);
    if (must_read)
        settle(queue, node->region);
    Queue inner[2] = {0};
    FOR_EACH (region, regions_of(node)) {
        inner[region_index] = defer_in(graph, region);
        if (must_read)
            settle(&inner[region_index], region);
    }
    if (!inner[0].count && !inner[1].count)
        return;
    Expr *failure = element(node->kind == NODE_LOOP ? carry_failure(node, inner[0])
                                                    : yield_failure(node, inner));
    for (int i = 0, count = 0; i < COUNT_OF(inner); i++)
        FOR_EACH (waiting, inner[i])
            PUSH(*queue, (Waiting){differ(failure, like(failure, ++count)), NULL, waiting.check});
}

// Returns the checks that are still unread at the region's end.
static Queue defer_in(const Graph *graph, Region *region) {
    Nodes nodes = region->nodes;
    region->nodes = (Nodes){0};
    Queue queue = {0};
    for (int i = 0; i < nodes.count; i++) {
        Node *check = patient_check(nodes, i);
        if (!check) {
            defer_around(graph, nodes.at[i], &queue);
            PUSH(region->nodes, nodes.at[i]);
            continue;
        }
        Expr *is_safe = check->check.may_wait;
        check->check.may_wait = NULL;
        if (!is_true(is_safe)) {
            continue_in(region);
            Node *now = append_node(NODE_CHECK);
            *now = *check;
            now->check.condition = is_safe;
        }
        Node *read = nodes.at[i++];
        PUSH(queue, (Waiting){cast(TYPE_BOOL, read->dim.value), read, check});
    }
    return queue;
}

void defer_checks(Graph *graph, const Machine *machine) {
    if (machine->costs.read_cycles <= 0)
        return;
    Queue queue = defer_in(graph, graph->body);
    settle(&queue, graph->body);
}
