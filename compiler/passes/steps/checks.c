// A check on data is a reduction to one flag, which the host reads. A long reduction is spread over
// tasks. And since a device stands still while the host reads, the checks that may wait are read
// together: when the host has to wait anyway, before the state is changed, or at the region's end.
#include "compiler/passes/steps/steps.h"

static bool spread_check(Node *node, void *context) {
    enum { STEPS_OF_AN_ITEM = 64 };
    const Machine *machine = context;
    if (node->kind != NODE_REDUCE || node->combine != OP_MIN || node->term->type != TYPE_U8 ||
        result_of(node)->shape.rank)
        return true;
    // Without it, one work-group does the work, or one thread. The latter is seldom worth a kernel.
    Grain grain = grain_of(machine);
    Expr *count = element_count(node->extents);
    if (machine->group_size ? count->hi <= (int64_t)STEPS_OF_AN_ITEM * machine->group_size
                            : is_short(grain, integer(typical_value(count))))
        return true;
    Expr *length = block_length(grain, count, integer(1), integer(grain.steps));
    Expr *blocks = host_size(ceil_divide(count, length), integer(grain.tasks));
    Program *program = begin_program(DIMS(blocks));
    Code *code = &program->code;
    Tensor *flags = program_result(program, TYPE_U8, DIMS(blocks));
    Expr *own = axis_variable(0, blocks);
    Expr *holds = mutable(code, "holds", highest(TYPE_U8));
    Expr *first = mul(own, length);
    Expr *place = begin_for(code, "at", first, minimum(add(first, length), count));
    Dims k = unflatten_index(place, node->extents);
    AxisValues values = {0};
    for (int axis = 0; axis < k.rank; axis++)
        values.at[MAX_RANK + axis] = k.at[axis];
    assign(code, holds, minimum(holds, substitute(node->term, &values)));
    end(code);
    store(code, flags, DIMS(own), holds);
    end_program(program);
    // A new node, since the old one has its tile already.
    Node *rest = append_node(NODE_REDUCE);
    *rest = *node;
    rest->extents = DIMS(blocks);
    rest->term = load(flags, reduction_over(rest->extents));
    result_of(rest)->producer = rest;
    return false;
}

typedef struct {
    Node *read, *check;
} Waiting;

typedef LIST(Waiting) Queue;

// One read tells the number of the first check that has failed, from 1.
static void settle(Queue *queue) {
    Region *region = cursor()->region;
    if (queue->count == 1) {
        PUSH(region->nodes, queue->at[0].read);
    } else if (queue->count) {
        Expr *first = number(TYPE_I32, 0);
        for (int i = queue->count - 1; i >= 0; i--) {
            first =
                choose(cast(TYPE_BOOL, queue->at[i].read->dim.value), first, like(first, i + 1));
            // A kernel can take only so many buffers.
            first = i % (MOST_OPERANDS - 1) ? first : load(map(NO_DIMS, first), NO_DIMS);
        }
        first = read_on_host(first->tensor);
        FOR_EACH (waiting, *queue)
            waiting.check->check.condition = differ(first, like(first, waiting_index + 1));
    }
    FOR_EACH (waiting, *queue)
        PUSH(region->nodes, waiting.check);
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

// Whether the checks before a node must be read first. Its own failure must not hide theirs.
static bool is_barrier(const Graph *graph, const Node *node) {
    FOR_EACH (region, regions_of(node))
        FOR_EACH (inner, region->nodes)
            if (is_barrier(graph, inner))
                return true;
    return reads_on_host(node) || overwrites_state(graph, node) ||
           (node->kind == NODE_CHECK && node->check.condition->flags & HAS_SYMBOL);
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

static void defer_in(const Graph *graph, Region *region) {
    Nodes nodes = region->nodes;
    FOR_EACH (node, nodes)
        FOR_EACH (inner, regions_of(node))
            defer_in(graph, inner);
    region->nodes = (Nodes){0};
    *cursor() = (Cursor){region, "first_failure"};
    Queue queue = {0};
    for (int i = 0; i < nodes.count; i++) {
        Node *check = patient_check(nodes, i);
        if (!check) {
            if (is_barrier(graph, nodes.at[i]))
                settle(&queue);
            PUSH(region->nodes, nodes.at[i]);
            continue;
        }
        if (!is_true(check->check.may_wait)) {
            Node *now = append_node(NODE_CHECK);
            *now = *check;
            now->check.condition = check->check.may_wait;
        }
        PUSH(queue, (Waiting){nodes.at[i++], check});
    }
    settle(&queue);
}

void defer_checks(Graph *graph, const Machine *machine) {
    visit_nodes(graph->body, spread_check, (void *)machine);
    if (machine->costs.read_cycles > 0)
        defer_in(graph, graph->body);
}
