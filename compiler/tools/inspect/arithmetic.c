// Counts the operations on floats, and the integer products, that a model's formulas ask for.
#include "compiler/tools/inspect/inspect.h"

#include <string.h>

static double float_operations(const Expr *e, Table *seen) {
    if (e->op == OP_LOAD || !table_add(seen, e))
        return 0;
    double count = is_float(e->type) ? op_info(e->op)->flops : 0;
    for (int i = 0; i < e->count; i++)
        count += float_operations(e->args[i], seen);
    return count;
}

static bool depends_on_data(Dims shape) {
    return spelled_out(element_count(shape))->flags & HAS_SYMBOL;
}

static void credit(Arithmetic *total, const Node *node, double flops) {
    total->flops += flops;
    const char *origin = node->origins.count ? node->origins.at[0] : "";
    const char *name = format("%.*s", (int)strcspn(origin, " "), origin);
    if (!table_get_named(&total->by_operator, name))
        table_set_named(&total->by_operator, name, NEW(double));
    *(double *)table_get_named(&total->by_operator, name) += flops;
}

static void count_node(Arithmetic *total, const Node *node, double trips) {
    Dims shape = result_of(node)->shape;
    double results = trips * typical_count(shape);
    double flops = results * float_operations(node->value, &(Table){0});
    if (node->term) {
        double terms = results * typical_count(node->extents);
        bool multiplies = node->combine == OP_ADD && (node->factor || node->term->op == OP_MUL);
        total->multiply_adds += multiplies ? terms : 0;
        flops += terms * (multiplies ? 2
                                     : is_float(node->term->type) +
                                           float_operations(node->term, &(Table){0}));
    }
    if (flops > 0 && (depends_on_data(shape) || depends_on_data(node->extents)))
        total->is_estimate = true;
    credit(total, node, flops);
}

static void count_region(Arithmetic *total, const Region *region, double trips, Table *costs);

// Remembered, since each If around a region asks for it.
static double region_flops(const Region *region, Table *costs) {
    if (!table_get(costs, region)) {
        Arithmetic *own = NEW(Arithmetic);
        count_region(own, region, 1, costs);
        table_set(costs, region, own);
    }
    return ((const Arithmetic *)table_get(costs, region))->flops;
}

static void count_region(Arithmetic *total, const Region *region, double trips, Table *costs) {
    FOR_EACH (node, region->nodes) {
        if (is_compute(node) && !result_of(node)->is_constant) {
            count_node(total, node, trips);
        } else if (node->kind == NODE_IF) {
            double then = region_flops(node->branch.regions[0], costs);
            double otherwise = region_flops(node->branch.regions[1], costs);
            total->is_estimate = total->is_estimate || then != otherwise;
            count_region(total, node->branch.regions[otherwise > then], trips, costs);
        } else if (node->kind == NODE_LOOP) {
            bool is_counted = typical_value(node->loop.limit) < MAX_EXTENT;
            total->is_estimate = total->is_estimate || !is_counted || !is_true(node->loop.again) ||
                                 node->loop.limit->flags & (HAS_SYMBOL | HAS_LOAD);
            count_region(total, node->loop.body,
                         is_counted ? trips * (double)MAX(typical_value(node->loop.limit), 0)
                                    : trips,
                         costs);
        }
    }
}

// A graph that trains has a branch for each action. The first is the forward and backward pass.
static const Region *counted_region(const Graph *graph) {
    FOR_EACH (node, graph->body->nodes)
        if (graph->training && node->kind == NODE_IF)
            return node->branch.regions[0];
    return graph->body;
}

Arithmetic count_arithmetic(const Graph *graph) {
    Arithmetic total = {0};
    count_region(&total, counted_region(graph), 1, &(Table){0});
    return total;
}
