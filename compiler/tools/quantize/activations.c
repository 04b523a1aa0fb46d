#include "compiler/tools/quantize/activations.h"

#include "compiler/onnx/read/dataflow.h"
#include "compiler/onnx/read/node.h"
#include "compiler/support/text.h"

typedef enum {
    STEP_OTHER,
    STEP_LAYER,
    STEP_MEASURES, // reads only the shape
    STEP_EPILOGUE, // is done before its operand is rounded
    STEP_MOVES,    // gives some of its operands' values, so both can have the same codes
    STEP_MIXES,
} StepKind;

static const struct {
    StepKind kind;
    const char *types;
    bool has_many_operands; // otherwise, inputs after the first are settings
} steps[] = {
    {STEP_MEASURES, "Shape Size"},
    {STEP_EPILOGUE, "BatchNormalization Clip HardSwish LeakyRelu PRelu Relu"},
    {STEP_MOVES, "DepthToSpace Flatten GlobalMaxPool Identity MaxPool Pad Reshape Slice "
                 "SpaceToDepth Squeeze Transpose Unsqueeze"},
    {STEP_MOVES, "Concat", true},
    {STEP_MIXES, "AveragePool GlobalAveragePool ReduceMean Resize"},
    {STEP_MIXES, "Add Mul", true},
};

typedef struct Value Value;

typedef struct {
    const Onnx__NodeProto *node;
    StepKind kind;
    LIST(Value *) operands; // that vary
    Value *result;
} Step;

struct Value {
    const char *name;
    bool varies;
    bool follows_layer; // by simple steps alone
    bool is_wanted_as_float, feeds_layer;
    int readers;
    const Step *reader; // one of them
};

static Value *value_named(Table *values, const char *name) {
    Value *value = table_get_named(values, name);
    if (!value)
        table_set_named(values, name, value = NEW(Value));
    value->name = name;
    return value;
}

static Step read_step(const Onnx__NodeProto *node, const Table *layers, Table *values) {
    Step step = {node, table_get(layers, node) ? STEP_LAYER : STEP_OTHER};
    size_t operands = 1;
    for (int i = 0; i < COUNT_OF(steps) && node->n_output == 1; i++) {
        if (holds_text(split(steps[i].types, " "), qualified_name(node))) {
            step.kind = steps[i].kind;
            operands = steps[i].has_many_operands ? node->n_input : 1;
        }
    }
    Strings reads = {0};
    append_reads(node, &reads);
    FOR_EACH (name, reads) {
        Value *value = value_named(values, name);
        if ((size_t)name_index >= operands || !step.kind)
            value->is_wanted_as_float = true;
        else if (value->varies || step.kind == STEP_LAYER)
            PUSH(step.operands, value);
    }
    if (step.kind == STEP_MIXES && (size_t)step.operands.count < operands)
        step.kind = STEP_EPILOGUE; // a bias or a scale
    step.result = value_named(values, node->n_output ? node->output[0] : "");
    step.result->follows_layer = step.operands.count && step.kind != STEP_MEASURES;
    FOR_EACH (operand, step.operands)
        step.result->follows_layer &= operand->follows_layer || step.kind == STEP_LAYER;
    return step;
}

static bool lies_between_layers(const Value *value) {
    return value->follows_layer && !value->is_wanted_as_float && value->readers;
}

// All of the value's readers have been seen.
static void settle(Activations *chosen, const Value *value) {
    StepKind only_reader = value->readers == 1 ? value->reader->kind : STEP_OTHER;
    if (!value->feeds_layer && (!lies_between_layers(value) || only_reader == STEP_EPILOGUE))
        return;
    const char *range = only_reader == STEP_MOVES
                            ? table_get_named(&chosen->ranges, value->reader->result->name)
                            : NULL;
    table_set_named(&chosen->ranges, value->name, range ? range : value->name);
    if (value->follows_layer)
        table_set_named(&chosen->after_layers, value->name, value);
    if (!range)
        PUSH(chosen->sampled, value->name);
}

// Backwards, so that a step knows what becomes of its result.
static void note_readers(Activations *chosen, const Step *step) {
    bool reads_codes = step->kind == STEP_LAYER || step->kind == STEP_MEASURES ||
                       lies_between_layers(step->result);
    if (reads_codes)
        table_add(&chosen->readers, step->node);
    for (int i = 0; i < step->operands.count && step->kind != STEP_MEASURES; i++) {
        Value *operand = step->operands.at[i];
        operand->is_wanted_as_float |= !reads_codes;
        operand->feeds_layer |= step->kind == STEP_LAYER;
        operand->readers++;
        operand->reader = step;
    }
}

Activations choose_activations(const Model *model, Layers layers) {
    const Onnx__GraphProto *graph = model->proto->graph;
    Table values = {0};
    Dataflow flow = trace_dataflow(model);
    for (int i = 0; i < flow.node_count; i++)
        FOR_EACH (read, flow.reads[i])
            value_named(&values, read->name)->varies = read->varies;
    FOR_EACH (output, flow.outputs)
        value_named(&values, output->name)->is_wanted_as_float = true;
    Table quantized = {0};
    FOR_EACH (layer, layers)
        if (layer->data && !layer->stays_float)
            table_add(&quantized, layer->node);
    Step *all = NEW_ARRAY(Step, flow.node_count);
    for (int i = 0; i < flow.node_count; i++)
        all[i] = read_step(graph->node[i], &quantized, &values);
    Activations chosen = {0};
    for (int i = flow.node_count - 1; i >= 0; i--) {
        settle(&chosen, all[i].result);
        note_readers(&chosen, &all[i]);
    }
    // What is left are the model's inputs, and the later results of nodes.
    FOR_EACH (layer, layers)
        if (table_get(&quantized, layer->node) && !table_get_named(&chosen.ranges, layer->data))
            settle(&chosen, value_named(&values, layer->data));
    return chosen;
}
