// ONNX asks for nodes in the order of execution, but ONNX Runtime's converter to float16 appends
// its casts at the end. Here a node that comes too early waits for the value that it lacks.
#include "compiler/onnx/read/dataflow.h"
#include "compiler/onnx/read/node.h"
#include "compiler/support/text.h"

typedef struct {
    Onnx__NodeProto *node;
    Strings reads;
    int checked; // so many of those are there already
    bool is_placed;
} Entry;

typedef LIST(Entry *) Entries;

typedef struct {
    bool exists;
    Entries waiting;
} Promise;

static Table promises_of(const Onnx__GraphProto *graph) {
    Table promises = {0};
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t k = 0; k < graph->node[i]->n_output; k++)
            table_set_named(&promises, graph->node[i]->output[k], NEW(Promise));
    Promise *given = NEW(Promise);
    given->exists = true;
    table_set_named(&promises, "", given);
    for (size_t i = 0; i < graph->n_input; i++)
        table_set_named(&promises, or_empty(graph->input[i]->name), given);
    for (size_t i = 0; i < graph->n_initializer; i++)
        table_set_named(&promises, or_empty(graph->initializer[i]->name), given);
    return promises;
}

static bool has_to_wait(const Table *promises, Entry *entry) {
    for (; entry->checked < entry->reads.count; entry->checked++) {
        Promise *promise = table_get_named(promises, entry->reads.at[entry->checked]);
        if (promise && !promise->exists) {
            PUSH(promise->waiting, entry);
            return true;
        }
    }
    return false;
}

static void keep_promises(const Table *promises, const Onnx__NodeProto *node, Entries *queue) {
    for (size_t k = 0; k < node->n_output; k++) {
        Promise *promise = table_get_named(promises, node->output[k]);
        FOR_EACH (entry, promise->waiting)
            PUSH(*queue, entry);
        *promise = (Promise){.exists = true};
    }
}

void put_nodes_in_order(const Onnx__GraphProto *graph) {
    Table promises = promises_of(graph);
    Entry *entries = NEW_ARRAY(Entry, graph->n_node);
    for (size_t i = 0; i < graph->n_node; i++) {
        entries[i].node = graph->node[i];
        append_reads(graph->node[i], &entries[i].reads);
    }
    size_t placed = 0;
    Entries queue = {0};
    for (size_t i = 0; i < graph->n_node; i++) {
        queue.count = 0;
        PUSH(queue, &entries[i]);
        for (int next = 0; next < queue.count; next++) {
            Entry *entry = queue.at[next];
            if (has_to_wait(&promises, entry))
                continue;
            entry->is_placed = true;
            graph->node[placed++] = entry->node;
            keep_promises(&promises, entry->node, &queue);
        }
    }
    // What is left lies on a cycle or behind one, and lowering will say so.
    for (size_t i = 0; i < graph->n_node; i++)
        if (!entries[i].is_placed)
            graph->node[placed++] = entries[i].node;
    delay_divided_sizes(graph);
}
