#include "compiler/onnx/read/dataflow.h"

#include "compiler/onnx/read/node.h"
#include "compiler/support/text.h"

static Definition *define(Table *visible, const char *name, int producer, bool varies) {
    Definition *definition = NEW(Definition);
    *definition = (Definition){name, producer, -1, varies};
    table_set_named(visible, name, definition);
    return definition;
}

static Definitions resolve(const Table *visible, Strings names, int reader) {
    Definitions found = {0};
    FOR_EACH (name, names) {
        Definition *definition = table_get_named(visible, name);
        if (definition && definition->last_reader != reader) {
            definition->last_reader = reader;
            PUSH(found, definition);
        }
    }
    return found;
}

Dataflow trace_dataflow(const Model *model) {
    const Onnx__GraphProto *graph = model->proto->graph;
    put_nodes_in_order(graph);
    Dataflow flow = {(int)graph->n_node, .reads = NEW_ARRAY(Definitions, graph->n_node)};
    Table visible = {0};
    for (size_t i = 0; i < graph->n_input; i++)
        define(&visible, or_empty(graph->input[i]->name), -1, true);
    for (size_t i = 0; i < graph->n_initializer; i++)
        define(&visible, or_empty(graph->initializer[i]->name), -1, false);
    FOR_EACH (name, model->fed_inputs)
        define(&visible, name, -1, true);
    for (int position = 0; position < flow.node_count; position++) {
        const Onnx__NodeProto *node = graph->node[position];
        Strings names = {0};
        append_reads(node, &names);
        flow.reads[position] = resolve(&visible, names, position);
        bool varies = false;
        FOR_EACH (read, flow.reads[position])
            varies = varies || read->varies;
        for (size_t i = 0; i < node->n_output; i++)
            if (*node->output[i])
                PUSH(flow.made, define(&visible, node->output[i], position, varies));
    }
    Strings outputs = {0};
    for (size_t i = 0; i < graph->n_output; i++)
        PUSH(outputs, or_empty(graph->output[i]->name));
    flow.outputs = resolve(&visible, outputs, flow.node_count);
    return flow;
}

Table definitions_behind(const Dataflow *flow, Strings outputs) {
    Table behind = {0};
    FOR_EACH (output, flow->outputs)
        if (holds_text(outputs, output->name))
            table_add(&behind, output);
    for (int i = flow->made.count - 1; i >= 0; i--)
        if (table_get(&behind, flow->made.at[i]))
            FOR_EACH (read, flow->reads[flow->made.at[i]->producer])
                table_add(&behind, read);
    return behind;
}

Definitions live_after(const Dataflow *flow, int last) {
    Definitions live = {0};
    FOR_EACH (it, flow->made)
        if (it->producer <= last && it->last_reader > last &&
            (it->varies || it->last_reader == flow->node_count))
            PUSH(live, it);
    return live;
}
