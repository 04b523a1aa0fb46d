// An optimiser overwrites its moments and then the parameters, each with a map. Those arrays are
// far larger than any cache, so here the maps become one program, which goes through them once.
#include "compiler/passes/steps/steps.h"

static bool overwrites_in_place(const Node *node) {
    if (node->kind != NODE_MAP || result_of(node)->storage != STORAGE_STATE ||
        !result_of(node)->whole || result_of(node)->shape.rank != 1)
        return false;
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads)
        if (part->tensor->shape.rank != 1 ||
            !dims_equal(load_index(part), index_over(result_of(node)->shape)))
            return false;
    return true;
}

// The maps that follow the region's scalars, if it has nothing else and they have one shape.
static Nodes overwrites_of(const Region *region) {
    Nodes maps = {0};
    FOR_EACH (node, region->nodes) {
        if (node->kind == NODE_DIM && !node_loads(node).count)
            continue;
        if (!overwrites_in_place(node) ||
            (maps.count && !dims_equal(result_of(node)->shape, result_of(maps.at[0])->shape)))
            return (Nodes){0};
        PUSH(maps, node);
    }
    return maps;
}

static Expr *latest_value(Expr *part, void *written) {
    Expr *value = part->op == OP_LOAD ? table_get(written, part->tensor) : NULL;
    return value ? value : part;
}

static void join_overwrites(Region *region, Nodes maps, const Machine *machine) {
    enum { COLUMNS = 8192 };
    Nodes scalars = {0};
    FOR_EACH (node, region->nodes)
        if (node->kind == NODE_DIM)
            PUSH(scalars, node);
    region->nodes = scalars;
    *cursor() = (Cursor){region, maps.at[0]->label, maps.at[0]->origins};
    Columns columns =
        columns_of(grain_of(machine), result_of(maps.at[0])->shape.at[0], COLUMNS, true);
    Dims tasks = DIMS(column_tasks(columns));
    Program *program = begin_program(tasks);
    Code *code = &program->code;
    Dims at = DIMS(begin_columns(code, columns, index_over(tasks).at[0], NULL));
    Table written = {0};
    FOR_EACH (node, maps) {
        Expr *value = substitute_index(node->value, at);
        value = rewrite(&(Rewriter){latest_value, &written, HAS_LOAD, {0}}, value);
        table_set(&written, result_of(node)->whole, let(code, "next", value));
    }
    FOR_EACH (node, maps)
        store(code, take_result(program, result_of(node)), at,
              table_get(&written, result_of(node)->whole));
    end(code);
    end_program(program);
}

void join_update(Graph *graph, const Machine *machine) {
    FOR_EACH (node, graph->body->nodes) {
        Nodes maps = node->kind == NODE_IF ? overwrites_of(node->branch.regions[0]) : (Nodes){0};
        if (maps.count > 1)
            join_overwrites(node->branch.regions[0], maps, machine);
    }
}
