// Any choice of units gives a right result, since whatever a part lacks is sent to it. The rules
// here only keep that small, and keep together what would fuse.
#include "compiler/split/steps.h"

#include "compiler/support/text.h"

enum { NO_UNIT = -1 };

static int noted_unit(const Table *table, const void *key) {
    const Expr *unit = table_get(table, key);
    return unit ? (int)unit->lo : NO_UNIT;
}

// A parameter's gradient lies where its value does.
static const Tensor *placed_as(const Units *units, const Tensor *tensor) {
    const Learnable *parameter = table_get(&units->variables, tensor);
    return parameter ? parameter->value : tensor;
}

int unit_of(const Units *units, const Tensor *tensor) {
    int unit = MAX(noted_unit(&units->unit_of, placed_as(units, tensor)), 0);
    return unit < units->names.count ? unit : units->head_unit;
}

bool is_made_on_demand(const Units *units, const Tensor *tensor) {
    return table_get(&units->roots, tensor);
}

bool is_weight(const Units *units, const Tensor *tensor) {
    return tensor->storage == STORAGE_WEIGHTS || table_get(&units->variables, tensor);
}

Tensors roots_of(const Units *units, Tensors tensors) {
    Tensors roots = {0};
    Table seen = {0};
    FOR_EACH (tensor, tensors) {
        const Tensors *behind = table_get(&units->roots, tensor);
        Tensors own = behind ? *behind : (Tensors){&tensor, 1, 1};
        FOR_EACH (root, own)
            if (table_add(&seen, root))
                PUSH(roots, root);
    }
    return roots;
}

Tensors sources_of_result(const Node *node, int position) {
    Tensors sources = {0};
    FOR_EACH (region, regions_of(node))
        PUSH(sources, region->yields.at[position]);
    if (position < node->operands.count)
        PUSH(sources, node->operands.at[position]);
    return sources;
}

const Node *enclosing_loop(const Units *units, const Node *node) {
    do
        node = table_get(&units->owner_of, node->region);
    while (node && node->kind != NODE_LOOP);
    return node;
}

bool is_action(const Units *units, const Node *node) {
    const Training *training = units->graph->training;
    return training && node->kind == NODE_IF &&
           expr_contains(node->branch.condition, training->action);
}

bool runs_in_action(const Graph *graph, const Node *node, int action) {
    return is_true(replace(node->branch.condition, graph->training->action, integer(action)));
}

double typical_trips(const Units *units, const Region *region) {
    enum { UNKNOWN_TRIPS = 16 };
    const Node *owner = table_get(&units->owner_of, region);
    if (!owner)
        return 1;
    if (is_action(units, owner) && !runs_in_action(units->graph, owner, ACTION_BACKWARD))
        return 0;
    int64_t limit = owner->kind == NODE_LOOP ? typical_value(owner->loop.limit) : 1;
    return typical_trips(units, owner->region) *
           (limit < MAX_EXTENT ? (double)MAX(limit, 1) : UNKNOWN_TRIPS);
}

// ---- What is made on demand

typedef struct {
    Units *units;
    Table users;
    Table handed_over; // the copies that control nodes take and yield
    Table containers;  // the model's nodes that hold others, by name
    Table by_name;     // of a unit
    int latest;
} Finder;

static int64_t typical_bytes(const Tensor *tensor) {
    return typical_value(tensor_bytes(tensor));
}

static bool is_view(const Node *node) {
    return node->kind == NODE_MAP && node->value->op == OP_LOAD && node_loads(node).count == 1;
}

static bool looks_up(const Node *node) {
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads)
        for (int axis = 0; axis < part->tensor->shape.rank; axis++)
            if (part->args[axis]->flags & HAS_LOAD)
                return true;
    return false;
}

static bool changes_in(const Units *units, const Tensor *tensor, const Node *loop) {
    const Node *producer = tensor->producer;
    return producer && (producer == loop || enclosing_loop(units, producer) == loop);
}

// Whether a part had better be sent what the map or the concat is made from.
static bool is_cheaper_than_sending(const Finder *finder, const Node *node, Tensors roots) {
    enum { LARGE_TABLE = 1 << 16, MOST_ROOTS = 4 };
    const Units *units = finder->units;
    const Node *loop = enclosing_loop(units, node);
    Tensors data = {0};
    double weight_bytes = 0, data_bytes = 0;
    bool reads_only_inputs = true, reads_trip = !loop;
    FOR_EACH (root, roots) {
        *(is_weight(units, root) ? &weight_bytes : &data_bytes) += (double)typical_bytes(root);
        if (is_weight(units, root))
            continue;
        PUSH(data, root);
        reads_only_inputs &= root->storage == STORAGE_INPUT;
        reads_trip = reads_trip || changes_in(units, root, loop);
    }
    if (data.count && weight_bytes > LARGE_TABLE && looks_up(node))
        return false;
    // What a trip makes of older tensors would otherwise have one part wait for another.
    if (reads_only_inputs || !reads_trip)
        return true;
    double bytes = (double)typical_bytes(result_of(node));
    if (bytes > data_bytes)
        return data.count <= MOST_ROOTS;
    // The only reader of a tensor is likely to become its epilogue.
    return data.count == 1 && bytes == data_bytes &&
           (is_view(node) || table_count(&finder->users, data.at[0]) > 1);
}

static void classify(Finder *finder, const Node *node) {
    if (!node->results.count || regions_of(node).count)
        return;
    const Tensor *result = result_of(node);
    Tensors *roots = NEW(Tensors);
    *roots = roots_of(finder->units, node_operands(node));
    if (result->storage == STORAGE_WORKSPACE &&
        (result->is_constant || result->whole || table_get(&finder->handed_over, result) ||
         ((node->kind == NODE_MAP || node->kind == NODE_CONCAT) &&
          is_cheaper_than_sending(finder, node, *roots))))
        table_set(&finder->units->roots, result, roots);
}

// ---- Units

static const char *origin_of(const Node *node) {
    return node->origins.count ? LAST(node->origins) : "";
}

static void note_control(Finder *finder, const Node *node) {
    FOR_EACH (operand, node->operands)
        table_add(&finder->handed_over, operand);
    FOR_EACH (region, regions_of(node)) {
        table_set(&finder->units->owner_of, region, node);
        FOR_EACH (yield, region->yields)
            table_add(&finder->handed_over, yield);
        FOR_EACH (inner, region->nodes)
            if (*origin_of(inner) && !same_text(origin_of(inner), origin_of(node)))
                table_set_named(&finder->containers, origin_of(node), node);
    }
}

static int own_unit(Finder *finder, const Node *node) {
    const char *name = origin_of(node);
    if (!*name || table_get_named(&finder->containers, name))
        return NO_UNIT;
    if (!table_get_named(&finder->by_name, name)) {
        table_set_named(&finder->by_name, name, integer(finder->units->names.count));
        PUSH(finder->units->names, name);
    }
    return finder->latest = (int)((const Expr *)table_get_named(&finder->by_name, name))->lo;
}

static int last_unit_among(const Units *units, Tensors tensors) {
    int last = NO_UNIT;
    FOR_EACH (tensor, tensors)
        if (!is_weight(units, tensor))
            last = MAX(last, noted_unit(&units->unit_of, tensor));
    return last;
}

static bool is_anywhere(const Units *units, const Tensor *tensor) {
    const Tensors *roots = table_get(&units->roots, tensor);
    for (int i = 0; roots && i < roots->count; i++)
        if (!is_weight(units, roots->at[i]) && roots->at[i]->storage != STORAGE_INPUT)
            return false;
    return roots;
}

// A parameter lies with its first reader.
static void claim_parameters(Units *units, Tensors tensors, int unit) {
    Tensors roots = roots_of(units, tensors);
    FOR_EACH (root, roots)
        if (table_get(&units->variables, root) &&
            !table_get(&units->unit_of, placed_as(units, root)))
            table_set(&units->unit_of, placed_as(units, root), integer(unit));
}

// Gradients flow towards earlier units, so a sum of two belongs with the earlier. Within a loop,
// the other would have to send it there and wait for it back.
static int unit_for_sum(const Units *units, const Node *node, int unit) {
    bool adds_gradients = node->kind == NODE_MAP && node->value->op == OP_ADD && node->label &&
                          ends_with(node->label, "_grad");
    int earliest = unit;
    for (int i = 0; adds_gradients && i < node->value->count; i++) {
        const Expr *term = node->value->args[i];
        if (term->op != OP_LOAD)
            return unit;
        int own = noted_unit(&units->unit_of, term->tensor);
        earliest = own == NO_UNIT ? earliest : MIN(earliest, own);
    }
    return earliest;
}

static void place_computation(Finder *finder, const Node *node) {
    Units *units = finder->units;
    Tensor *result = result_of(node);
    if (is_anywhere(units, result))
        return;
    bool is_on_demand = is_made_on_demand(units, result);
    Tensors operands = node_operands(node);
    int inherited = last_unit_among(units, operands);
    int unit = is_on_demand && is_view(node) ? inherited : NO_UNIT;
    unit = unit != NO_UNIT ? unit : own_unit(finder, node);
    unit = unit != NO_UNIT ? unit : inherited != NO_UNIT ? inherited : finder->latest;
    unit = unit_for_sum(units, node, unit);
    if (!is_on_demand)
        claim_parameters(units, operands, unit);
    if (result->whole && table_get(&units->variables, result->whole)) {
        claim_parameters(units, (Tensors){&result->whole, 1, 1}, unit);
        unit = unit_of(units, result->whole);
    }
    FOR_EACH (own, node->results)
        table_set(&units->unit_of, own, integer(unit));
}

static void place_region(Finder *finder, const Region *region) {
    Units *units = finder->units;
    FOR_EACH (node, region->nodes) {
        FOR_EACH (inner, regions_of(node))
            place_region(finder, inner);
        if (node->results.count && !regions_of(node).count)
            place_computation(finder, node);
        for (int i = 0; regions_of(node).count && i < node->results.count; i++) {
            Tensors sources = sources_of_result(node, i);
            int unit = last_unit_among(units, (Tensors){sources.at, regions_of(node).count});
            unit = unit != NO_UNIT ? unit : finder->latest;
            table_set(&units->unit_of, node->results.at[i], integer(unit));
        }
    }
}

Units *find_units(Graph *graph) {
    Units *units = NEW(Units);
    *units = (Units){graph, all_nodes(graph->body)};
    Finder finder = {units, count_users(graph->body)};
    for (int i = 0; graph->training && i < graph->training->parameters.count; i++) {
        const Learnable *parameter = &graph->training->parameters.at[i];
        table_set(&units->variables, parameter->value, parameter);
        table_set(&units->variables, parameter->gradient, parameter);
    }
    FOR_EACH (node, units->nodes)
        if (regions_of(node).count)
            note_control(&finder, node);
    FOR_EACH (node, units->nodes)
        classify(&finder, node);
    // Twice, since a loop's body reads a carried value before it shows where that is made.
    for (int round = 0; round < 2; round++) {
        finder.latest = 0;
        place_region(&finder, graph->body);
    }
    FOR_EACH (state, graph->states)
        table_set(&units->unit_of, graph->inputs.at[state.input].tensor,
                  integer(unit_of(units, graph->outputs.at[state.output].tensor)));
    return units;
}

// ---- A tied embedding

// Whether all other weights from that unit on are small beside the table.
static bool ends_with_table(const Units *units, int head, const Tensor *table) {
    enum { SMALLER = 4 };
    Tensors read = {0};
    FOR_EACH (node, units->nodes) {
        if (!node->results.count || unit_of(units, result_of(node)) < head)
            continue;
        Tensors operands = node_operands(node);
        FOR_EACH (operand, operands)
            PUSH(read, operand);
    }
    Tensors roots = roots_of(units, read);
    int64_t bytes = 0;
    FOR_EACH (root, roots)
        bytes += root != table && is_weight(units, root) ? typical_bytes(root) : 0;
    return bytes * SMALLER < typical_bytes(table);
}

void join_tied_head(Units *units, int part_count) {
    const int earliest = MAX(2 * part_count, units->names.count / 2); // enough must be left to cut
    Table look_ups = {0}; // a weight -> the first unit that looks it up
    FOR_EACH (node, units->nodes) {
        if (!is_compute(node) || is_made_on_demand(units, result_of(node)) ||
            enclosing_loop(units, node))
            continue;
        int unit = unit_of(units, result_of(node));
        Tensors roots = roots_of(units, node_operands(node));
        FOR_EACH (root, roots) {
            int early = noted_unit(&look_ups, root);
            if (early == NO_UNIT && is_weight(units, root) && looks_up(node))
                table_set(&look_ups, root, integer(unit));
            if (early == NO_UNIT || early >= unit || unit < earliest ||
                node->kind != NODE_CONTRACT || !ends_with_table(units, unit, root))
                continue;
            units->head_name = units->names.at[unit];
            units->head_unit = early;
            units->names.count = unit;
            return;
        }
    }
}
