// Scans, scatters and sorts stay primitives until the machine is known, so that they can be folded
// and differentiated. Here they become programs.
#include "compiler/passes/steps/steps.h"

#include "compiler/ir/evaluate.h"

Grain grain_of(const Machine *machine) {
    bool has_long_tasks = machine->most_program_tasks;
    return (Grain){has_long_tasks ? machine->most_program_tasks : machine->costs.groups.busy_items,
                   machine->costs.task_steps, has_long_tasks, machine->lanes};
}

bool is_short(Grain grain, const Expr *steps) {
    enum { FEWEST_BLOCKS = 4 };
    return grain.tasks <= 1 || steps->hi <= FEWEST_BLOCKS * grain.steps;
}

Expr *host_size(Expr *value, Expr *most) {
    return value->count ? named_size(value, most) : value;
}

Expr *block_length(Grain grain, Expr *length, Expr *lines, Expr *least) {
    Expr *one = integer(1);
    Expr *blocks = maximum(ceil_divide(integer(grain.tasks), maximum(lines, one)), one);
    return host_size(maximum(ceil_divide(length, blocks), least), NULL);
}

void label_part(const Node *node, const char *part) {
    cursor()->label = node->label && part ? format("%s_%s", node->label, part)
                      : part              ? part
                                          : node->label;
}

bool is_row_major(const Tensor *tensor) {
    int last = -1;
    for (int i = 0; i < tensor->shape.rank; i++) {
        int axis = tensor->layout.order[i];
        if (is_value(tensor->shape.at[axis], 1))
            continue;
        if (axis < last)
            return false;
        last = axis;
    }
    return true;
}

Tensor *take_result(Program *program, Tensor *result) {
    FOR_EACH (piece, result->producer->operands)
        PUSH(program->node->operands, piece);
    result->producer = program->node;
    PUSH(program->node->results, result);
    Tensor *writable = new_tensor(result->type, result->shape);
    writable->producer = program->node;
    writable->is_mutable = true;
    writable->whole = result;
    writable->origin = dims_filled(result->shape.rank, integer(0));
    return writable;
}

Columns columns_of(Grain grain, Expr *width, int size, bool has_vectors) {
    if (!grain.has_long_tasks || is_value(width, 1))
        return (Columns){width, 1, 1};
    return (Columns){width, size, has_vectors ? grain.lanes : 1};
}

Expr *column_tasks(Columns columns) {
    return ceil_divide(columns.width, integer(columns.size));
}

Expr *begin_columns(Code *code, Columns columns, Expr *task, Expr **place) {
    Expr *lanes = integer(columns.lanes);
    Expr *first = times(task, columns.size);
    Expr *count = is_value(modulo(columns.width, integer(columns.size)), 0)
                      ? integer(columns.size)
                      : minimum(sub(columns.width, first), integer(columns.size));
    Expr *column = begin_steps(code, "c", integer(0), count, columns.lanes);
    if (place)
        *place = columns.lanes > 1 ? add(column, lane_variable(lanes)) : column;
    if (columns.lanes == 1)
        return add(first, column);
    if (!is_value(modulo(columns.width, lanes), 0))
        lanes = let(code, "count", clamp(sub(count, column), integer(0), lanes));
    return add(add(first, column), lane_variable(lanes));
}

void add_with_carry(Code *code, Expr *total, Expr *lost, Expr *term) {
    Expr *before = let(code, "before", cast(TYPE_F32, total));
    Expr *part = let(code, "part", cast(TYPE_F32, term));
    Expr *after = let(code, "after", cast(total->type, add(before, part)));
    Expr *rest = let(code, "rest", sub(part, sub(cast(TYPE_F32, after), before)));
    assign(code, total, after);
    // The rest is not finite if the total is not, and would then turn an infinite total into NaN.
    assign(code, lost, choose(less(unary(OP_ABS, rest), highest(TYPE_F32)), rest, like(rest, 0)));
}

typedef struct {
    Grain grain;
    Table copies; // scatter -> the tensor to which its result is only copied
} Lowering;

static Table find_copies(const Graph *graph) {
    Table users = count_users(graph->body);
    Table copies = {0};
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes) {
        const Tensor *source =
            node->kind == NODE_MAP && node->value->op == OP_LOAD ? node->value->tensor : NULL;
        const Node *scatter =
            source && source->storage == STORAGE_WORKSPACE ? source->producer : NULL;
        if (scatter && scatter->kind == NODE_SCATTER && is_kernel(scatter) &&
            table_count(&users, source) == 1 && only_copies_scatter(node, scatter))
            table_set(&copies, scatter, result_of(node));
    }
    return copies;
}

static bool lower_node(Node *node, void *context) {
    const Lowering *lowering = context;
    const Grain *grain = &lowering->grain;
    if (node->kind == NODE_MAP && result_of(node)->producer != node)
        return false; // a copy that its scatter has taken over
    if (table_get(&lowering->copies, node))
        scatter_into(node, table_get(&lowering->copies, node));
    if (!is_kernel(node) || is_compute(node) || node->kind == NODE_PROGRAM)
        return true;
    // A weight that is computed later may need these values, and a program cannot be evaluated.
    if (result_of(node)->is_constant)
        tensor_data(result_of(node));
    if (node->kind == NODE_SCAN)
        lower_scan(node, *grain);
    else if (node->kind == NODE_SCATTER)
        lower_scatter(node, *grain);
    else if (node->sort.clashes)
        lower_suppression(node, *grain);
    else
        lower_sort(node, *grain);
    return false;
}

void lower_steps(Graph *graph, const Machine *machine, bool splits) {
    Lowering lowering = {grain_of(machine), splits ? find_copies(graph) : (Table){0}};
    lowering.grain.tasks = splits ? lowering.grain.tasks : 1;
    visit_nodes(graph->body, lower_node, &lowering);
    prune(graph);
}
