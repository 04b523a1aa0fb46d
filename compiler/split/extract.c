// Copies the nodes that one part runs. A value passes between parts at the same place of the whole
// graph in the sender and in the receiver. So all parts follow one order, and none can wait for
// another in a circle.
#include "compiler/split/steps.h"

#include "compiler/gradient/clone.h"

typedef struct {
    Split *split;
    const Demand *demand;
    int part;
    Cloner *cloner;
} Extraction;

static Node *append_call(const char *function, int peer) {
    Node *node = append_node(NODE_CALL);
    node->call = (CallNode){function, peer};
    return node;
}

static void count_crossing(const Extraction *it, const Region *original, int peer,
                           const Tensor *tensor) {
    Split *split = it->split;
    double trips = typical_trips(it->demand->units, original);
    int i = 0;
    while (i < split->crossings.count &&
           (split->crossings.at[i].from != it->part || split->crossings.at[i].to != peer))
        i++;
    if (trips > 0 && i == split->crossings.count)
        PUSH(split->crossings, (Crossing){it->part, peer});
    if (trips > 0) {
        split->crossings.at[i].bytes += trips * (double)typical_value(tensor_bytes(tensor));
        split->crossings.at[i].messages += trips;
    }
}

static void send(const Extraction *it, const Region *original, Tensor *copy, PartSet readers) {
    for (int peer = 0; peer < it->split->parts.count; peer++) {
        if (!(readers & only_part(peer)))
            continue;
        Node *node = append_call("send_tensor", peer);
        PUSH(node->operands, copy);
        count_crossing(it, original, peer, copy);
    }
}

static Tensor *receive(Type type, Dims shape, int peer) {
    Tensor *tensor = add_result(append_call("receive_tensor", peer), type, shape);
    tensor->layout.is_fixed = true;
    return tensor;
}

static void stand_in(const Extraction *it, const Tensor *original, Tensor *copy) {
    if (table_get(&it->cloner->tensors, original))
        it->cloner->rewriter.done = (Table){0};
    table_set(&it->cloner->tensors, original, copy);
}

static void add_passage(const Extraction *it, const Region *original, const Passage *passage) {
    int sender = __builtin_ctzll(passage->holders);
    Tensor *tensor = passage->tensor;
    if (sender == it->part) {
        Tensor *own = tensor ? cloned_tensor(it->cloner, tensor) : map(NO_DIMS, passage->symbol);
        send(it, original, fresh_copy(own), passage->readers);
    } else if (passage->readers & only_part(it->part) && tensor) {
        stand_in(it, tensor, receive(tensor->type, tensor->shape, sender));
    } else if (passage->readers & only_part(it->part)) {
        Expr *value = load(receive(TYPE_I64, NO_DIMS, sender), NO_DIMS);
        Node *node = append_node(NODE_DIM);
        node->dim.symbol = passage->symbol;
        node->dim.value = value;
    }
}

// Sizes come first, since the tensors may have them.
static void add_passages(const Extraction *it, const Region *original, const void *place) {
    Passages passages = passages_at(it->demand, place);
    for (int takes_tensors = 0; takes_tensors < 2; takes_tensors++)
        FOR_EACH (passage, passages)
            if ((passage->tensor != NULL) == takes_tensors)
                add_passage(it, original, passage);
}

// The parts are graphs of their own, so they can all keep the symbols of the whole.
static void copy_plain(const Extraction *it, Node *node) {
    if (node->kind == NODE_DIM)
        table_set(&it->cloner->symbols, node->dim.symbol, node->dim.symbol);
    clone_nodes(it->cloner, &(Region){.nodes = {&node, 1, 1}});
    FOR_EACH (result, node->results) {
        Tensor *copy = cloned_tensor(it->cloner, result);
        copy->name = result->name;
        copy->data = result->data;
        if (result->storage != STORAGE_OUTPUT || !it->part)
            copy->storage = result->storage;
        if (result->whole && !result->whole->producer) {
            copy->whole = result->whole;
            copy->origin = result->origin;
        }
    }
}

static void copy_region(const Extraction *it, const Region *original);

// It keeps only the results that lie in this part.
static void copy_control(const Extraction *it, const Node *original) {
    Node *node = append_node(original->kind);
    *node = *original;
    node->region = cursor()->region;
    node->results = node->operands = (Tensors){0};
    Integers kept = {0};
    FOR_EACH (result, original->results) {
        if (home_of(it->demand, result) != it->part)
            continue;
        PUSH(kept, result_index);
        if (result_index < original->operands.count)
            PUSH(node->operands, cloned_tensor(it->cloner, original->operands.at[result_index]));
        Tensor *copy = add_result(node, result->type, result->shape);
        copy->layout = result->layout;
        copy->name = result->name;
        stand_in(it, result, copy);
    }
    FOR_EACH (inner, regions_of(original)) {
        Region *region = regions_of(node).at[inner_index] = enter_region();
        copy_region(it, inner);
        FOR_EACH (position, kept)
            PUSH(region->yields, cloned_tensor(it->cloner, inner->yields.at[position]));
        leave_region();
    }
}

static void continue_as(const char *label, Strings origins) {
    *cursor() = (Cursor){cursor()->region, label, origins};
}

// After this, a micro-batch's values go back towards part 0: its outputs, or its gradients.
static const Node *last_before_turn(const Extraction *it, const Region *region) {
    const Units *units = it->demand->units;
    const Node *owner = table_get(&units->owner_of, region);
    bool goes_backwards =
        owner && is_action(units, owner) && runs_in_action(units->graph, owner, ACTION_BACKWARD);
    const Node *last = NULL;
    FOR_EACH (node, region->nodes) {
        const Tensor *result = node->results.count ? result_of(node) : NULL;
        if (result &&
            (goes_backwards ? result->whole == units->graph->training->results[RESULT_TERMS] ||
                                  result->whole == units->graph->training->results[RESULT_CORRECT]
                            : result->storage == STORAGE_OUTPUT))
            last = node;
    }
    return it->split->batch ? last : NULL;
}

static void return_outputs(const Extraction *it, const Region *original) {
    FOR_EACH (port, it->demand->units->graph->outputs) {
        Tensor *output = port.tensor;
        int home = home_of(it->demand, output);
        if (is_state(port) || output->producer->region != original || !home)
            continue;
        if (home == it->part)
            send(it, original, cloned_tensor(it->cloner, output), only_part(0));
        if (it->part)
            continue;
        Tensor *copy = receive(output->type, output->shape, home);
        copy->storage = STORAGE_OUTPUT;
        copy->name = output->name;
        stand_in(it, output, copy);
    }
}

static void copy_region(const Extraction *it, const Region *original) {
    const Node *turn = last_before_turn(it, original);
    continue_as(NULL, (Strings){0});
    add_passages(it, original, original);
    FOR_EACH (node, original->nodes) {
        if (runners_of(it->demand, node) & only_part(it->part)) {
            if (regions_of(node).count)
                copy_control(it, node);
            else
                copy_plain(it, node);
        }
        continue_as(NULL, node->origins);
        add_passages(it, original, node);
        if (node == turn)
            append_call("turn", NO_PEER);
    }
    continue_as(NULL, (Strings){0});
    return_outputs(it, original);
}

static void add_output(const Extraction *it, Graph *graph, Port port) {
    port.tensor = cloned_tensor(it->cloner, port.tensor);
    PUSH(graph->outputs, port);
    if (port.tensor->producer->region == graph->body)
        PUSH(graph->body->yields, port.tensor);
}

static void add_ports(const Extraction *it, GraphPart *part) {
    const Graph *whole = it->demand->units->graph;
    Graph *graph = part->graph;
    Ports outputs = it->part ? (Ports){0} : passed_ports(whole->outputs);
    graph->inputs = it->part ? (Ports){0} : passed_ports(whole->inputs);
    FOR_EACH (port, outputs)
        add_output(it, graph, port);
    FOR_EACH (state, whole->states) {
        if (home_of(it->demand, whole->inputs.at[state.input].tensor) != it->part)
            continue;
        PUSH(part->states, state_index);
        PUSH(graph->states,
             (State){graph->inputs.count, graph->outputs.count, state.axis, state.capacity});
        PUSH(graph->inputs, whole->inputs.at[state.input]);
        add_output(it, graph, whole->outputs.at[state.output]);
    }
    for (int i = 0; whole->training && i < whole->training->parameters.count; i++)
        if (home_of(it->demand, whole->training->parameters.at[i].value) == it->part)
            PUSH(part->parameters, i);
}

void extract_part(Split *split, const Demand *demand, int part) {
    const Graph *whole = demand->units->graph;
    Extraction it = {split, demand, part, new_cloner()};
    it.cloner->keeps_checks = true;
    *cursor() = (Cursor){0};
    Graph *graph = split->parts.at[part].graph = NEW(Graph);
    *graph = (Graph){.body = enter_region(),
                     .dims = whole->dims,
                     .profiles = whole->profiles,
                     .dim_starts = whole->dim_starts,
                     .is_part = true};
    copy_region(&it, whole->body);
    add_ports(&it, &split->parts.at[part]);
}
