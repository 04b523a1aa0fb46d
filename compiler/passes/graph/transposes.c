// Transposing a tensor costs less than a cycle for each element, and loading or storing a vector
// lane by lane costs several. So a node that would do much of the latter runs its vectors along a
// better axis, between transposed copies. Sampling an image whose channels come first is the usual
// case: its vectors then run along the channels, which share their coordinates and weights.
#include "compiler/passes/graph/transposes.h"

enum { SHORTEST_AXIS = 8, FEWEST_ELEMENTS = 4096, LONGEST_SHUFFLE = 4 };

// An open first axis may count regions of one image, of which there are seldom as few as one.
static double planned_count(Dims shape) {
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= (double)planned_extent(shape.at[axis]);
    return count;
}

static bool is_long(const Node *node, int axis) {
    return typical_value(result_of(node)->shape.at[axis]) >= SHORTEST_AXIS;
}

// The one axis of a load's tensor that steps with the node's `axis`, or -1.
static int stepping_axis(const Expr *part, int axis) {
    int found = -1;
    for (int i = 0; i < part->count; i++) {
        if (!uses_axis(part->args[i], axis))
            continue;
        if (found >= 0 || step_along(part->args[i], axis) != integer(1))
            return -1;
        found = i;
    }
    return found < part->count - 1 ? found : -1;
}

static bool may_be_copied(const Expr *part) {
    const Tensor *tensor = part->tensor;
    return part->type == TYPE_F32 && !tensor->is_constant &&
           tensor_owner(part->tensor)->storage != STORAGE_STATE;
}

// Whether data choose the load's place along the axis, or a window takes strides along it
// that shuffles cannot follow cheaply: long ones, or any that meet padding.
static bool is_scattered(const Node *node, const Expr *part, int axis) {
    for (int i = 0; i < part->count - 1; i++) {
        Expr *at = part->args[i];
        if (uses_axis(at, axis) && at->flags & HAS_LOAD && !step_along(at, axis))
            return true;
    }
    return part->axes >> MAX_RANK && contiguous_reduction_axis(node, axis) < 0 &&
           typical_stride(part, axis, result_of(node)->shape.at[axis]) >
               (uses_axis(load_guard(part), axis) ? 1 : LONGEST_SHUFFLE);
}

static bool is_worth_copying(const Node *node, const Tensor *source, int loads) {
    enum { COPIES_PER_GATHER = 4 };
    double reads = planned_count(result_of(node)->shape) * typical_count(node->extents) * loads;
    return reads >= FEWEST_ELEMENTS && COPIES_PER_GATHER * reads >= planned_count(source->shape);
}

int better_vector_axis(const Node *node, int innermost) {
    if (node->kind == NODE_CONTRACT || node->is_operand_copy || innermost < 0)
        return -1;
    Exprs scattered = {0};
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads)
        if (may_be_copied(part) && is_scattered(node, part, innermost))
            PUSH(scattered, part);
    if (scattered.count * typical_count(node->extents) < 2 ||
        !is_worth_copying(node, scattered.at[0]->tensor, scattered.count))
        return -1;
    Dims shape = result_of(node)->shape;
    int best = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool serves = is_long(node, axis);
        FOR_EACH (part, scattered)
            serves = serves && stepping_axis(part, axis) >= 0 &&
                     !uses_axis(part->args[stepping_axis(part, axis)], innermost);
        if (serves && (best < 0 || typical_value(shape.at[axis]) > typical_value(shape.at[best])))
            best = axis;
    }
    return best;
}

void move_to_end(int *order, int rank, int axis) {
    int kept = 0;
    for (int i = 0; i < rank; i++)
        if (order[i] != axis)
            order[kept++] = order[i];
    order[kept] = axis;
}

typedef struct {
    const Node *node;
    int axis;
    Table counts, copies; // of each tensor's loads; and by tensor
} Transposer;

static Expr *read_transposed(Expr *part, void *context) {
    Transposer *it = context;
    if (part->op != OP_LOAD || !may_be_copied(part))
        return part;
    Tensor *source = part->tensor;
    int along = stepping_axis(part, it->axis);
    int loads = table_count(&it->counts, source);
    if (along < 0 || along == innermost_axis(source) ||
        loads * typical_count(it->node->extents) < 2 || !is_worth_copying(it->node, source, loads))
        return part;
    Tensor *copy = table_get(&it->copies, source);
    if (!copy) {
        copy = map(source->shape, load(source, index_over(source->shape)));
        copy->layout = (Layout){.is_fixed = true};
        for (int i = 0; i < source->shape.rank; i++)
            copy->layout.order[i] = source->layout.order[i];
        move_to_end(copy->layout.order, source->shape.rank, along);
        table_set(&it->copies, source, copy);
    }
    return load_if(load_guard(part), copy, load_index(part));
}

void transpose_operands(Node *node, int axis) {
    if (axis < 0 || !is_long(node, axis))
        return;
    Transposer transposer = {node, axis};
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads)
        table_increment(&transposer.counts, part->tensor);
    rewrite_node(node, &(Rewriter){read_transposed, &transposer, HAS_LOAD, {0}});
}

bool pays_to_transpose_result(const Node *node, int axis) {
    const Tensor *result = result_of(node);
    int innermost = innermost_axis(result);
    return axis >= 0 && axis != innermost && is_long(node, axis) && result->type == TYPE_F32 &&
           typical_value(result->shape.at[innermost]) > LONGEST_SHUFFLE &&
           planned_count(result->shape) >= FEWEST_ELEMENTS;
}

Node *split_off_copy(Node *node) {
    Node *early = append_node(node->kind);
    *early = *node;
    early->results = (Tensors){0};
    Tensor *result = add_result(early, result_of(node)->type, result_of(node)->shape);
    *node = (Node){.kind = NODE_MAP,
                   .region = node->region,
                   .origins = node->origins,
                   .results = node->results,
                   .value = load(result, index_over(result->shape))};
    return early;
}
