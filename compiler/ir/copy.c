// A copy of a graph for later passes to change. It shares inputs, weights and symbols.
#include "compiler/ir/graph.h"

typedef struct {
    Table tensors, nodes; // original -> copy
    Rewriter loads;
} Copier;

static Tensor *copy_tensor(Copier *copier, Tensor *tensor) {
    if (!tensor || (!tensor->producer && !tensor->whole) || tensor->storage == STORAGE_WEIGHTS)
        return tensor;
    Tensor *copy = table_get(&copier->tensors, tensor);
    if (!copy) {
        copy = NEW(Tensor);
        *copy = *tensor;
        copy->producer = tensor->producer ? table_get(&copier->nodes, tensor->producer) : NULL;
        copy->whole = copy_tensor(copier, tensor->whole);
        table_set(&copier->tensors, tensor, copy);
    }
    return copy;
}

static Tensors copy_tensors(Copier *copier, Tensors tensors) {
    Tensors copies = {0};
    FOR_EACH (tensor, tensors)
        PUSH(copies, copy_tensor(copier, tensor));
    return copies;
}

static Expr *copy_load(Expr *part, void *copier) {
    return part->op == OP_LOAD
               ? load_if(load_guard(part), copy_tensor(copier, part->tensor), load_index(part))
               : part;
}

static Region *copy_region(Copier *copier, const Region *region, Region *outer) {
    Region *copy = NEW(Region);
    *copy = (Region){.outer = outer, .yields = copy_tensors(copier, region->yields)};
    FOR_EACH (original, region->nodes) {
        Node *node = table_get(&copier->nodes, original);
        *node = *original;
        node->region = copy;
        node->results = copy_tensors(copier, node->results);
        node->operands = copy_tensors(copier, node->operands);
        rewrite_node(node, &copier->loads);
        FOR_EACH (inner, regions_of(node))
            regions_of(node).at[inner_index] = copy_region(copier, inner, copy);
        PUSH(copy->nodes, node);
    }
    return copy;
}

Graph *copy_graph(const Graph *graph) {
    Copier copier = {.loads = {copy_load, &copier, HAS_LOAD, {0}}};
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes)
        table_set(&copier.nodes, node, NEW(Node));
    Graph *copy = NEW(Graph);
    *copy = *graph;
    copy->body = copy_region(&copier, graph->body, NULL);
    copy->outputs = (Ports){0};
    FOR_EACH (port, graph->outputs) {
        port.tensor = copy_tensor(&copier, port.tensor);
        PUSH(copy->outputs, port);
    }
    return copy;
}
