// The gradient of an If is an If on the same condition. Each branch computes again what it needs of
// its forward pass, and yields a gradient for every outer tensor that either branch reaches.
#include "compiler/gradient/clone.h"
#include "compiler/gradient/sweep.h"

static Region *sweep_branch(Sweep *outer, Sweep *sweep, const Node *node, const Region *forward) {
    Region *region = enter_region();
    Cloner *cloner = new_cloner();
    Nodes nodes = clone_nodes(cloner, forward);
    mark_active(sweep->active, nodes);
    FOR_EACH (result, node->results) {
        Tensor *gradient = result->derivative ? NULL : gradient_of(outer, result);
        if (gradient)
            add_gradient(sweep, cloned_tensor(cloner, forward->yields.at[result_index]), gradient);
    }
    sweep_nodes(sweep, nodes);
    leave_region();
    return region;
}

void differentiate_branch(Sweep *sweep, const Node *node) {
    int mark = session_next_id();
    Sweep sweeps[2] = {{sweep->active}, {sweep->active}};
    Region *regions[2];
    Tensors reached = {0};
    Table seen = {0};
    for (int side = 0; side < 2; side++) {
        regions[side] = sweep_branch(sweep, &sweeps[side], node, node->branch.regions[side]);
        FOR_EACH (tensor, sweeps[side].reached)
            if (tensor->id < mark && table_add(&seen, tensor))
                PUSH(reached, tensor);
    }
    for (int side = 0; side < 2; side++) {
        cursor()->region = regions[side];
        FOR_EACH (tensor, reached) {
            Tensor *gradient = gradient_of(&sweeps[side], tensor);
            PUSH(regions[side]->yields, gradient ? gradient : zero_gradient(tensor));
        }
        leave_region();
    }
    Tensors gradients = build_if(node->branch.condition, regions[0], regions[1]);
    FOR_EACH (tensor, reached)
        add_gradient(sweep, tensor, gradients.at[tensor_index]);
}
