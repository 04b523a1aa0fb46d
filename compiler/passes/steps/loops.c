// A trip of a loop is often a few small kernels, so every launch counts. A region yields copies,
// and here it yields their sources instead. Then the maps that end a trip, such as the gates of an
// LSTM, become one program that stores all the yields. plan/carried.c spares the host's copies.
#include "compiler/passes/steps/steps.h"

// The tensor of which `copy` is one, if that could take its place.
static Tensor *source_of(Tensor *copy) {
    const Node *node = copy->producer;
    if (node->kind != NODE_MAP || node->value->op != OP_LOAD)
        return NULL;
    Tensor *source = node->value->tensor;
    bool is_plain = dims_equal(source->shape, copy->shape) && node->value == element(source);
    return is_plain && source->storage == STORAGE_WORKSPACE && !source->whole &&
                   !source->is_constant && source->producer->region == node->region &&
                   is_kernel(source->producer) && !is_operand_copy(source) && is_row_major(source)
               ? source
               : NULL;
}

static bool is_among(Tensors tensors, int from, int to, const Tensor *tensor) {
    for (int i = from; i < to; i++)
        if (tensors.at[i] == tensor)
            return true;
    return false;
}

// One tensor may be both carried and stacked, but neither twice.
static void yield_sources(Node *loop) {
    Tensors yields = loop->loop.body->yields;
    int carried = loop->operands.count;
    FOR_EACH (yield, yields) {
        Tensor *source = source_of(yield);
        if (source && !is_among(yields, yield_index < carried ? 0 : carried, yield_index, source))
            yields.at[yield_index] = source;
    }
}

// A stacked yield lies in its stack, and so does the carried value that it becomes.
static void note_unaligned(Node *loop, const Machine *machine) {
    Tensors yields = loop->loop.body->yields;
    Expr *multiple = integer(MAX(machine->address_multiple, 1));
    for (int i = loop->operands.count; i < yields.count; i++)
        yields.at[i]->layout.is_unaligned =
            !is_value(modulo(element_count(yields.at[i]->shape), multiple), 0);
    for (int i = 0; i < loop->operands.count; i++)
        loop->results.at[i]->layout.is_unaligned = yields.at[i]->layout.is_unaligned;
}

// ---- The last maps, as one program

static Expr *inline_member(Expr *part, void *members) {
    if (part->op != OP_LOAD || !table_get(members, part->tensor))
        return part;
    return rewrite(&(Rewriter){inline_member, members, HAS_LOAD, {0}}, inline_load(part));
}

// Whether the later maps read the node's result only at their own places.
static bool is_read_in_place(const Node *node, Nodes later) {
    FOR_EACH (reader, later) {
        Exprs loads = node_loads(reader);
        FOR_EACH (part, loads)
            if (part->tensor == result_of(node) && part != element(part->tensor))
                return false;
    }
    return true;
}

// A large map is better off in a kernel that is planned for its shape.
static bool can_join(const Node *node, const Node *last, const Tensor *concat) {
    enum { SMALL = 1 << 16 };
    const Tensor *result = result_of(node);
    Dims shape = result_of(last)->shape;
    bool are_small = MAX(typical_count(result->shape), typical_count(shape)) <= SMALL;
    return is_kernel(node) && !node->is_operand_copy && !result->is_constant &&
           (!result->whole || result->whole == concat) && is_row_major(result) &&
           (are_small || (!concat && dims_equal(result->shape, shape))) &&
           !parts_of(node->value, OP_PICK).count;
}

// The longest run of maps that ends `nodes` and could be one kernel, last first. They may be the
// pieces of `concat`, if that is not NULL.
static Nodes last_maps(Nodes nodes, const Tensor *concat) {
    enum { DEEPEST = 96 };
    Nodes maps = {0};
    Table tensors = {0};
    int depth = 0;
    for (int i = nodes.count - 1; i >= 0 && nodes.at[i]->kind == NODE_MAP; i--) {
        Node *node = nodes.at[i];
        Tensors operands = node_operands(node);
        FOR_EACH (operand, operands)
            table_add(&tensors, operand);
        table_add(&tensors, result_of(node));
        depth += node->value->work_depth;
        if (!can_join(node, LAST(nodes), concat) || !is_read_in_place(node, maps) ||
            tensors.count > MOST_OPERANDS || depth > DEEPEST)
            break;
        PUSH(maps, node);
    }
    return maps;
}

// Maps of one shape, which share their tasks.
typedef struct {
    Nodes maps;
    int inner; // the axis of the columns, or -1
    Columns columns;
    Dims tasks;
} Group;

typedef LIST(Group) Groups;

static Groups group_by_shape(Nodes maps, Grain grain, bool has_lanes) {
    enum { COLUMNS = 1024 };
    Groups groups = {0};
    FOR_EACH (node, maps) {
        Dims shape = result_of(node)->shape;
        int i = 0;
        while (i < groups.count && !dims_equal(result_of(groups.at[i].maps.at[0])->shape, shape))
            i++;
        if (i == groups.count) {
            int inner = innermost_axis(result_of(node));
            Columns columns =
                columns_of(grain, inner < 0 ? integer(1) : shape.at[inner], COLUMNS, has_lanes);
            PUSH(groups,
                 (Group){{0},
                         inner,
                         columns,
                         inner < 0 ? shape : dims_with(shape, inner, column_tasks(columns))});
        }
        PUSH(groups.at[i].maps, node);
    }
    return groups;
}

static void store_group(Program *program, const Group *group, Expr *task) {
    Code *code = &program->code;
    Dims at = unflatten_index(task, group->tasks);
    for (int axis = 0; axis < at.rank; axis++)
        at.at[axis] = let_index(code, "i", at.at[axis], group->tasks.at[axis]);
    int inner = group->inner;
    Expr *column = begin_columns(code, group->columns, inner < 0 ? integer(0) : at.at[inner], NULL);
    at = inner < 0 ? at : dims_with(at, inner, column);
    FOR_EACH (node, group->maps)
        store(code, take_result(program, result_of(node)), at, substitute_index(node->value, at));
    end(code);
}

// The groups take the program's tasks one after another.
static Program *joined_program(Groups groups) {
    Expr *total = integer(0);
    FOR_EACH (group, groups)
        total = add(total, element_count(group.tasks));
    Program *program = begin_program(DIMS(total));
    Expr *task = axis_variable(0, total);
    FOR_EACH (group, groups) {
        Expr *count = element_count(group.tasks);
        begin_when(&program->code, groups.count == 1 ? boolean(true) : within(task, count));
        store_group(program, &group, let_index(&program->code, "own", task, count));
        end(&program->code);
        task = sub(task, count);
    }
    return program;
}

static int count_readers(Nodes nodes, const Tensor *tensor) {
    int count = 0;
    FOR_EACH (node, nodes) {
        Tensors operands = node_operands(node);
        count += is_among(operands, 0, operands.count, tensor);
    }
    return count;
}

// Joins the maps that the body has last so far. `users` counts those of the whole body.
static void join_last_maps(Region *body, const Tensor *concat, const Table *users,
                           const Machine *machine) {
    Nodes maps = last_maps(body->nodes, concat);
    Table members = {0};
    Rewriter inliner = {inline_member, &members, HAS_LOAD, {0}};
    Nodes stored = {0};
    bool has_lanes = true;
    *cursor() = (Cursor){body};
    FOR_EACH (node, maps) {
        table_add(&members, result_of(node));
        if (table_count(users, result_of(node)) > count_readers(maps, result_of(node)))
            PUSH(stored, node);
        has_lanes = has_lanes &&
                    (has_vectors(result_of(node)->type) || innermost_axis(result_of(node)) < 0);
        cursor()->label = merged_label(node->label, cursor()->label);
        cursor()->origins = merged_origins(node->origins, cursor()->origins);
    }
    if (stored.count < 2)
        return;
    FOR_EACH (node, stored)
        node->value = rewrite(&inliner, node->value);
    Program *program = joined_program(group_by_shape(stored, grain_of(machine), has_lanes));
    body->nodes.count -= maps.count;
    end_program(program);
}

// The gradients of a cell's gates are the pieces of a concat, and share most of their work too.
static void join_maps(Region *body, const Machine *machine) {
    Table users = count_users(body);
    Nodes nodes = body->nodes;
    body->nodes = (Nodes){0};
    FOR_EACH (node, nodes) {
        if (node->kind == NODE_CONCAT && is_row_major(result_of(node)) &&
            result_of(node)->storage == STORAGE_WORKSPACE && !result_of(node)->whole)
            join_last_maps(body, result_of(node), &users, machine);
        PUSH(body->nodes, node);
    }
    join_last_maps(body, NULL, &users, machine);
}

void shorten_trips(Graph *graph, const Machine *machine) {
    Nodes loops = {0};
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes)
        if (node->kind == NODE_LOOP)
            PUSH(loops, node);
    if (!loops.count)
        return;
    Table users = count_users(graph->body);
    FOR_EACH (loop, loops) {
        yield_sources(loop);
        note_unaligned(loop, machine);
        // The loop writes over its operands.
        FOR_EACH (operand, loop->operands)
            if (source_of(operand) && table_count(&users, source_of(operand)) == 1)
                loop->operands.at[operand_index] = source_of(operand);
    }
    prune(graph);
    FOR_EACH (loop, loops)
        join_maps(loop->loop.body, machine);
}
