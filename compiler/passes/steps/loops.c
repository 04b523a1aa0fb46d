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

// A stack's slices must be as aligned as the kernels take every buffer to be.
static bool fits_stack(const Tensor *yield, const Machine *machine) {
    return is_value(modulo(element_count(yield->shape), integer(MAX(machine->address_multiple, 1))),
                    0);
}

// One tensor may be both carried and stacked, but neither twice.
static void yield_sources(Node *loop, const Machine *machine) {
    Tensors yields = loop->loop.body->yields;
    int carried = loop->operands.count;
    FOR_EACH (yield, yields) {
        bool is_stacked = yield_index >= carried;
        bool is_aligned = !is_stacked || fits_stack(yield, machine);
        Tensor *source = is_aligned ? source_of(yield) : NULL;
        if (source && !is_among(yields, is_stacked ? carried : 0, yield_index, source))
            yields.at[yield_index] = source;
    }
}

// ---- The last maps, as one program

typedef struct {
    Table members; // tensors whose maps are joined
} Joined;

static Expr *inline_member(Expr *part, void *context) {
    const Joined *joined = context;
    if (part->op != OP_LOAD || !table_get(&joined->members, part->tensor))
        return part;
    return rewrite(&(Rewriter){inline_member, context, HAS_LOAD, {0}}, inline_load(part));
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

static bool can_join(const Node *node, const Node *last) {
    const Tensor *result = result_of(node);
    return is_kernel(node) && !node->is_operand_copy && !result->whole && !result->is_constant &&
           is_row_major(result) && dims_equal(result->shape, result_of(last)->shape) &&
           !parts_of(node->value, OP_PICK).count;
}

// The longest run of maps that ends the body and could be one kernel, last first.
static Nodes last_maps(const Region *body) {
    enum { DEEPEST = 96 };
    Nodes maps = {0};
    int operands = 0;
    int depth = 0;
    for (int i = body->nodes.count - 1; i >= 0 && body->nodes.at[i]->kind == NODE_MAP; i--) {
        Node *node = body->nodes.at[i];
        operands += node_operands(node).count + 1;
        depth += node->value->work_depth;
        if (!can_join(node, LAST(body->nodes)) || !is_read_in_place(node, maps) ||
            operands > MOST_OPERANDS || depth > DEEPEST)
            break;
        PUSH(maps, node);
    }
    return maps;
}

static void join_last_maps(Region *body, const Machine *machine) {
    enum { COLUMNS = 1024 };
    Nodes maps = last_maps(body);
    Joined joined = {0};
    Nodes stored = {0};
    bool has_lanes = true;
    *cursor() = (Cursor){body};
    FOR_EACH (node, maps) {
        table_add(&joined.members, result_of(node));
        if (is_among(body->yields, 0, body->yields.count, result_of(node)))
            PUSH(stored, node);
        has_lanes = has_lanes && has_vectors(result_of(node)->type);
        cursor()->label = merged_label(node->label, cursor()->label);
        cursor()->origins = merged_origins(node->origins, cursor()->origins);
    }
    if (stored.count < 2)
        return;
    Dims shape = result_of(maps.at[0])->shape;
    int inner = innermost_axis(result_of(maps.at[0]));
    Columns columns =
        columns_of(grain_of(machine), inner < 0 ? integer(1) : shape.at[inner], COLUMNS, has_lanes);
    Dims tasks = inner < 0 ? shape : dims_with(shape, inner, column_tasks(columns));
    Program *program = begin_program(tasks);
    Code *code = &program->code;
    Dims at = index_over(tasks);
    Expr *column = begin_columns(code, columns, inner < 0 ? integer(0) : at.at[inner], NULL);
    at = inner < 0 ? at : dims_with(at, inner, column);
    Rewriter inliner = {inline_member, &joined, HAS_LOAD, {0}};
    Exprs values = {0};
    FOR_EACH (node, stored)
        PUSH(values, substitute_index(rewrite(&inliner, node->value), at));
    FOR_EACH (node, stored)
        store(code, take_result(program, result_of(node)), at, values.at[node_index]);
    end(code);
    body->nodes.count -= maps.count;
    end_program(program);
}

// A program that has a work-item for each element makes no use of alignment.
static void note_stacked_in_place(Node *loop, const Machine *machine, const Table *users) {
    Tensors yields = loop->loop.body->yields;
    loop->loop.stacked_in_place = (Integers){0};
    for (int i = loop->operands.count; i < yields.count; i++)
        if (fits_stack(yields.at[i], machine) ||
            (yields.at[i]->producer->kind == NODE_PROGRAM && table_count(users, yields.at[i]) == 1))
            PUSH(loop->loop.stacked_in_place, i);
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
        yield_sources(loop, machine);
        // The loop writes over its operands.
        FOR_EACH (operand, loop->operands)
            if (source_of(operand) && table_count(&users, source_of(operand)) == 1)
                loop->operands.at[operand_index] = source_of(operand);
    }
    prune(graph);
    FOR_EACH (loop, loops)
        join_last_maps(loop->loop.body, machine);
    users = count_users(graph->body);
    FOR_EACH (loop, loops)
        note_stacked_in_place(loop, machine, &users);
}
