#include "compiler/ir/training.h"

#include "compiler/ir/build.h"

Ports model_ports(const Graph *graph) {
    Ports ports = passed_ports(graph->inputs);
    ports.count -= graph->training && graph->training->takes_labels;
    return ports;
}

Node *overwrite(Tensor *variable, Expr *value) {
    Tensor *piece = map(variable->shape, cast(variable->type, value));
    piece->is_constant = false;
    piece->storage = STORAGE_STATE;
    piece->whole = variable;
    piece->origin = dims_filled(variable->shape.rank, integer(0));
    return piece->producer;
}
