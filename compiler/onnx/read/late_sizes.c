// PyTorch's exporter works out the sizes of all feature maps at the top of the graph. A division
// among those simplifies only once the convolution that it describes is known (see `note_margin`).
// So it, and the arithmetic behind it, move down to their first use.
#include "compiler/onnx/read/dataflow.h"
#include "compiler/onnx/read/node.h"
#include "compiler/support/text.h"

typedef enum { DATA, CONSTANT, SIZE, LATE_SIZE } Kind;

typedef struct {
    Onnx__NodeProto *node;
    Kind kind;
    Strings reads;
    int visited; // of its reads
    bool is_placed;
} Maker;

static bool is_arithmetic(const char *name) {
    static const char *const names[] = {"Add",     "Sub",       "Mul",     "Div",    "Mod",
                                        "Neg",     "Min",       "Max",     "Cast",   "Gather",
                                        "Squeeze", "Unsqueeze", "Reshape", "Concat", "Slice"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (same_text(name, names[i]))
            return true;
    return false;
}

static Kind kind_of(const Maker *maker, const Table *makers) {
    const char *name = qualified_name(maker->node);
    if (!is_arithmetic(name))
        return same_text(name, "Shape") ? SIZE : same_text(name, "Constant") ? CONSTANT : DATA;
    Kind kind = CONSTANT;
    FOR_EACH (read, maker->reads) {
        const Maker *source = table_get_named(makers, read);
        if (*read && (!source || source->kind == DATA))
            return DATA;
        kind = *read ? MAX(kind, source->kind) : kind;
    }
    return kind == SIZE && same_text(name, "Div") ? LATE_SIZE : kind;
}

// Returns false if the order decides what a name means.
static bool find_makers(const Onnx__GraphProto *graph, Maker *nodes, Table *makers) {
    static const Maker constant = {.kind = CONSTANT};
    static const Maker input = {.kind = DATA};
    for (size_t i = 0; i < graph->n_input; i++)
        table_set_named(makers, or_empty(graph->input[i]->name), &input);
    for (size_t i = 0; i < graph->n_initializer; i++)
        table_set_named(makers, or_empty(graph->initializer[i]->name), &constant);
    for (size_t i = 0; i < graph->n_node; i++) {
        Onnx__NodeProto *node = nodes[i].node = graph->node[i];
        append_reads(node, &nodes[i].reads);
        nodes[i].kind = kind_of(&nodes[i], makers);
        for (size_t k = 0; k < node->n_output; k++) {
            if (table_get_named(makers, node->output[k]))
                return false;
            if (*node->output[k])
                table_set_named(makers, node->output[k], &nodes[i]);
        }
    }
    return true;
}

// Appends the node, after the late sizes that it needs.
static void place(const Onnx__GraphProto *graph, size_t *placed, const Table *makers, Maker *root) {
    LIST(Maker *) open = {0};
    PUSH(open, root);
    while (open.count) {
        Maker *maker = LAST(open);
        if (maker->visited == maker->reads.count) {
            if (!maker->is_placed)
                graph->node[(*placed)++] = maker->node;
            maker->is_placed = true;
            open.count--;
            continue;
        }
        Maker *source = table_get_named(makers, maker->reads.at[maker->visited++]);
        if (source && source->kind == LATE_SIZE)
            PUSH(open, source);
    }
}

void delay_divided_sizes(const Onnx__GraphProto *graph) {
    Maker *nodes = NEW_ARRAY(Maker, graph->n_node);
    Table makers = {0};
    if (!find_makers(graph, nodes, &makers))
        return;
    size_t placed = 0;
    for (int is_late = 0; is_late < 2; is_late++)
        for (size_t i = 0; i < graph->n_node; i++)
            if ((nodes[i].kind == LATE_SIZE) == is_late)
                place(graph, &placed, &makers, &nodes[i]);
}
