// Each part runs its own units, and whatever those need that is made on demand. It also runs every
// loop and branch around them, so all parts take the same trips. Needs spread backwards through the
// graph until nothing changes.
#include "compiler/split/steps.h"

// What is known of a tensor or a symbol.
typedef struct {
    const Node *control; // that sets the symbol
    PartSet setters;     // the parts that have a result of it with this extent
    PartSet readers;
    Passages passages;
} Value;

typedef struct {
    Demand *demand;
    PartSet all;
    Table values;
    Table by_origin; // a node of the model -> the parts that run some of it
    bool changed;
} Search;

int home_of(const Demand *demand, const Tensor *tensor) {
    return demand->part_of_unit[unit_of(demand->units, tensor)];
}

PartSet runners_of(const Demand *demand, const Node *node) {
    const PartSet *parts = table_get(&demand->runners, node);
    return parts ? *parts : 0;
}

Passages passages_at(const Demand *demand, const void *node_or_region) {
    const Passages *passages = table_get(&demand->passages, node_or_region);
    return passages ? *passages : (Passages){0};
}

static void *entry_of(Table *table, const void *key, size_t bytes) {
    if (!table_get(table, key))
        table_set(table, key, allocate(bytes, 1));
    return table_get(table, key);
}

static Value *value_of(Search *search, const void *tensor_or_symbol) {
    return entry_of(&search->values, tensor_or_symbol, sizeof(Value));
}

static PartSet *parts_of_origin(Search *search, const Node *node) {
    const char *name = node->origins.count ? LAST(node->origins) : "";
    if (!table_get_named(&search->by_origin, name))
        table_set_named(&search->by_origin, name, NEW(PartSet));
    return table_get_named(&search->by_origin, name);
}

static void add_parts(Search *search, PartSet *set, PartSet parts) {
    search->changed |= (parts & ~*set) != 0;
    *set |= parts;
}

// A carried value passes at the start of each trip. What no node makes, such as an input, passes at
// the start of the run, or of the action that reads it.
static const Region *start_for(const Units *units, const Node *maker, const Region *reader) {
    for (const Node *owner; (owner = table_get(&units->owner_of, reader)); reader = owner->region)
        if (maker ? owner == maker : is_action(units, owner))
            return reader;
    return maker ? NULL : reader;
}

static void pass_on(Search *search, Value *value, Passage wanted, const Node *maker) {
    wanted.readers &= ~wanted.holders;
    if (!wanted.readers)
        return;
    FOR_EACH (passage, value->passages) {
        if (passage->start == wanted.start) {
            add_parts(search, &passage->readers, wanted.readers);
            return;
        }
    }
    Passage *passage = NEW(Passage);
    *passage = wanted;
    PUSH(value->passages, passage);
    Passages *there = entry_of(&search->demand->passages,
                               wanted.start ? (const void *)wanted.start : maker, sizeof *there);
    PUSH(*there, passage);
}

static Exprs symbols_in(Expr *e) {
    return e->flags & HAS_SYMBOL ? parts_of(e, OP_VARIABLE) : (Exprs){0};
}

static void need_symbols(Search *search, Expr *e, const Region *reader, PartSet parts) {
    Exprs symbols = symbols_in(e);
    FOR_EACH (symbol, symbols) {
        if (!is_variable(symbol, VARIABLE_SYMBOL))
            continue;
        Value *value = value_of(search, symbol);
        add_parts(search, &value->readers, parts);
        if (value->control)
            pass_on(search, value,
                    (Passage){NULL, symbol,
                              start_for(search->demand->units, value->control, reader),
                              value->setters, parts},
                    value->control);
    }
}

static void need_sizes(Search *search, Dims dims, const Region *reader, PartSet parts) {
    for (int axis = 0; axis < dims.rank; axis++)
        need_symbols(search, dims.at[axis], reader, parts);
}

static void need_tensor(Search *search, Tensor *tensor, const Region *reader, PartSet parts) {
    const Demand *demand = search->demand;
    Value *value = value_of(search, tensor);
    add_parts(search, &value->readers, parts);
    need_sizes(search, tensor->shape, reader, parts);
    if (tensor->storage != STORAGE_WEIGHTS && !is_made_on_demand(demand->units, tensor))
        pass_on(search, value,
                (Passage){tensor, NULL, start_for(demand->units, tensor->producer, reader),
                          only_part(home_of(demand, tensor)), parts},
                tensor->producer);
}

static PartSet runners_around(const Search *search, const Node *node) {
    const Node *owner = table_get(&search->demand->units->owner_of, node->region);
    return owner ? runners_of(search->demand, owner) : search->all;
}

// A check guards the accesses of its own operator, and those of any other that uses its symbols.
static PartSet checkers(Search *search, const Node *node) {
    if (!(node->check.condition->flags & HAS_SYMBOL))
        return runners_around(search, node);
    PartSet parts = *parts_of_origin(search, node);
    Exprs symbols = symbols_in(node->check.condition);
    FOR_EACH (symbol, symbols)
        parts |= value_of(search, symbol)->readers;
    return parts;
}

static PartSet control_runners(Search *search, const Node *node) {
    const Demand *demand = search->demand;
    PartSet parts = is_action(demand->units, node) ? search->all : 0;
    FOR_EACH (result, node->results) {
        PartSet home = only_part(home_of(demand, result));
        FOR_EACH (region, regions_of(node))
            need_tensor(search, region->yields.at[result_index], region, home);
        if (result_index < node->operands.count)
            need_tensor(search, node->operands.at[result_index], node->region, home);
        need_sizes(search, result->shape, node->region, home);
        parts |= home;
    }
    FOR_EACH (region, regions_of(node))
        FOR_EACH (inner, region->nodes)
            parts |= runners_of(demand, inner);
    return parts;
}

static PartSet new_runners(Search *search, const Node *node) {
    if (node->kind == NODE_DIM)
        return value_of(search, node->dim.symbol)->readers;
    if (node->kind == NODE_CHECK)
        return checkers(search, node);
    if (regions_of(node).count)
        return control_runners(search, node);
    const Tensor *result = result_of(node);
    if (result->storage == STORAGE_OUTPUT)
        need_sizes(search, result->shape, node->region, only_part(0));
    return is_made_on_demand(search->demand->units, result)
               ? value_of(search, result)->readers
               : only_part(home_of(search->demand, result));
}

static void visit(Search *search, const Node *node) {
    PartSet *runners = entry_of(&search->demand->runners, node, sizeof *runners);
    add_parts(search, runners, new_runners(search, node));
    PartSet parts = *runners;
    Exprs exprs = node_exprs(node);
    FOR_EACH (e, exprs)
        need_symbols(search, e, node->region, parts);
    if (node->kind == NODE_LOOP)
        need_symbols(search, node->loop.again, node->loop.body, parts);
    if (regions_of(node).count)
        return;
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        need_tensor(search, operand, node->region, parts);
    need_sizes(search, node_extents(node), node->region, parts);
    FOR_EACH (result, node->results) {
        need_sizes(search, result->shape, node->region, parts);
        need_sizes(search, result->origin, node->region, parts);
    }
    if (node->results.count)
        add_parts(search, parts_of_origin(search, node), parts);
}

// A symbol that is first seen in the shape of a control node's result is set by that node.
static void find_setters(Search *search) {
    Table bound = {0};
    FOR_EACH (node, search->demand->units->nodes) {
        if (node->kind == NODE_DIM || node->kind == NODE_LOOP)
            table_add(&bound, node->kind == NODE_DIM ? node->dim.symbol : node->loop.trip);
        FOR_EACH (result, regions_of(node).count ? node->results : (Tensors){0}) {
            for (int axis = 0; axis < result->shape.rank; axis++) {
                const Expr *extent = result->shape.at[axis];
                Value *value = value_of(search, extent);
                if (is_variable(extent, VARIABLE_SYMBOL) && table_add(&bound, extent))
                    value->control = node;
                if (value->control == node)
                    value->setters |= only_part(home_of(search->demand, result));
            }
        }
    }
}

static void settle(Search *search) {
    Nodes nodes = search->demand->units->nodes;
    do {
        search->changed = false;
        for (int i = nodes.count - 1; i >= 0; i--)
            visit(search, nodes.at[i]);
    } while (search->changed);
}

Demand *find_demand(const Units *units, const int *part_of_unit, int part_count) {
    Demand *demand = NEW(Demand);
    *demand = (Demand){units, part_of_unit};
    Search search = {demand, UINT64_MAX >> (MOST_PARTS - part_count)};
    find_setters(&search);
    settle(&search);
    // A check that guards nothing must still fail the run, so the last part that is there has it.
    FOR_EACH (node, units->nodes) {
        if (node->kind != NODE_CHECK || runners_of(demand, node))
            continue;
        PartSet around = runners_around(&search, node) | 1;
        *(PartSet *)table_get(&demand->runners, node) = only_part(63 - __builtin_clzll(around));
    }
    settle(&search);
    return demand;
}
