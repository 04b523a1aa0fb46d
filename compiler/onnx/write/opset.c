// Most new versions of an operator only allow more. The table has those that changed its meaning
// or its spelling.
#include "compiler/onnx/write/opset.h"

#include "compiler/onnx/read/node.h"
#include "compiler/support/text.h"

typedef struct {
    Edit *edit;
    int from, to;
} Raise;

// One change to a node, which may put others before it.
typedef struct {
    Edit *edit;
    NodeProtos *before;
    Onnx__NodeProto *node;
    const char *attribute;
} Step;

static void remove_attribute(Step step) {
    size_t count = 0;
    for (size_t i = 0; i < step.node->n_attribute; i++)
        if (!same_text(or_empty(step.node->attribute[i]->name), step.attribute))
            step.node->attribute[count++] = step.node->attribute[i];
    step.node->n_attribute = count;
}

static Onnx__NodeProto *put_before(Step step, const char *type, Strings inputs) {
    PUSH(*step.before, make_node(step.edit, type, inputs,
                                 format("%s_%s", or_empty(step.node->op_type), lower_case(type))));
    return LAST(*step.before);
}

// A Constant node can stand in a subgraph or a function, and can take the function's attribute.
static void move_to_input(Step step, size_t position, const char *kind) {
    const Onnx__AttributeProto *given = attribute_named(step.node, step.attribute);
    if (!given)
        return;
    Onnx__AttributeProto value = *given;
    value.name = (char *)kind;
    Onnx__NodeProto *constant = put_before(step, "Constant", (Strings){0});
    set_attribute(constant, value);
    set_node_input(step.node, position, constant->output[0]);
    remove_attribute(step);
}

static void list_to_input(Step step) {
    move_to_input(step, 1, "value_ints");
}

static void move_dft_axis(Step step) {
    if (!attribute_named(step.node, "axis"))
        set_int_attribute(step.node, "axis", 1);
    move_to_input(step, 2, "value_int");
}

static void count_outputs(Step step) {
    if (step.node->n_input < 2 || !*step.node->input[1])
        set_int_attribute(step.node, "num_outputs", (int64_t)step.node->n_output);
}

// The old form works on all axes from `axis` on. The node itself becomes the last Reshape.
static void flatten_softmax(Step step) {
    Onnx__NodeProto *node = step.node;
    const Onnx__AttributeProto *axis = attribute_named(node, "axis");
    if (axis && axis->i == -1)
        return;
    Onnx__NodeProto *rows = put_before(step, "Flatten", NAMES(node->input[0]));
    if (axis)
        set_attribute(rows, *axis);
    const char *result = put_before(step, node->op_type, NAMES(rows->output[0]))->output[0];
    set_node_input(node, 1, put_before(step, "Shape", NAMES(node->input[0]))->output[0]);
    set_node_input(node, 0, result);
    node->op_type = "Reshape";
    node->n_attribute = 0;
}

static void keep_coordinates(Step step) {
    set_text_attribute(step.node, "coordinate_transformation_mode", "output_half_pixel");
}

static void rename_mode(Step step) {
    const Onnx__AttributeProto *mode = attribute_named(step.node, "mode");
    if (mode && starts_with(text_of(mode->s), "bi"))
        set_text_attribute(step.node, "mode", text_of(mode->s) + 2);
}

static void refuse(Step step) {
    unsupported("%s has another meaning at opset %d; export the model at that opset",
                describe_node(step.node), NEWEST_RAISED_OPSET);
}

static const struct {
    int opset;
    const char *types;
    void (*apply)(Step step);
    const char *attribute;
} changes[] = {
    {12, "Dropout", remove_attribute, "ratio"},
    {13, "ReduceSum Squeeze Unsqueeze", list_to_input, "axes"},
    {13, "Split", list_to_input, "split"},
    {13, "Hardmax LogSoftmax Softmax", flatten_softmax},
    {16, "RoiAlign", keep_coordinates},
    {18,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSumSquare",
     list_to_input, "axes"},
    {18, "Split", count_outputs},
    {20, "DFT", move_dft_axis, "axis"},
    {20, "GridSample", rename_mode},
    {21, "GroupNormalization", refuse},
};

static void raise_nodes(const Raise *raise, Onnx__NodeProto ***nodes, size_t *count);

static void raise_subgraphs(const Raise *raise, Onnx__NodeProto *node) {
    for (size_t i = 0; i < node->n_attribute; i++) {
        Onnx__AttributeProto attribute = *node->attribute[i];
        if (!attribute.has_g)
            continue;
        Onnx__GraphProto graph = *read_subgraph(node->attribute[i]);
        raise_nodes(raise, &graph.node, &graph.n_node);
        attribute.g.data = allocate(onnx__graph_proto__get_packed_size(&graph), 1);
        attribute.g.len = onnx__graph_proto__pack(&graph, attribute.g.data);
        set_attribute(node, attribute);
    }
}

static void raise_nodes(const Raise *raise, Onnx__NodeProto ***nodes, size_t *count) {
    NodeProtos raised = {0};
    for (size_t n = 0; n < *count; n++) {
        Onnx__NodeProto *node = copy_node_proto((*nodes)[n]);
        raise_subgraphs(raise, node);
        for (int i = 0; i < COUNT_OF(changes); i++)
            if (raise->from < changes[i].opset && changes[i].opset <= raise->to && node->n_input &&
                holds_text(split(changes[i].types, " "), qualified_name(node)))
                changes[i].apply((Step){raise->edit, &raised, node, changes[i].attribute});
        PUSH(raised, node);
    }
    *nodes = raised.at;
    *count = (size_t)raised.count;
}

// 0 if they lack ONNX's own.
static int opset_among(Onnx__OperatorSetIdProto *const *imports, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!*standard_domain(imports[i]->domain))
            return (int)imports[i]->version;
    return 0;
}

static Onnx__OperatorSetIdProto **with_opset(Onnx__OperatorSetIdProto *const *imports, size_t count,
                                             int opset) {
    Onnx__OperatorSetIdProto **copies = NEW_ARRAY(Onnx__OperatorSetIdProto *, count);
    for (size_t i = 0; i < count; i++) {
        *(copies[i] = NEW(Onnx__OperatorSetIdProto)) = *imports[i];
        if (!*standard_domain(imports[i]->domain))
            copies[i]->version = opset;
    }
    return copies;
}

void expect_raisable(const Onnx__ModelProto *proto) {
    int opset = opset_among(proto->opset_import, proto->n_opset_import);
    if (opset < OLDEST_RAISED_OPSET)
        unsupported("the model has opset %d, and this needs %d or later; export it again, or "
                    "convert it with onnx.version_converter",
                    opset, OLDEST_RAISED_OPSET);
}

void raise_opset(Edit *edit, Onnx__ModelProto *proto, int least) {
    enum { IR_OF_OPSET_13 = 7, IR_OF_OPSET_21 = 10 };
    ASSERT(least <= NEWEST_RAISED_OPSET);
    proto->has_ir_version = true;
    proto->ir_version = MAX(proto->ir_version, least > 13 ? IR_OF_OPSET_21 : IR_OF_OPSET_13);
    Raise raise = {edit, opset_among(proto->opset_import, proto->n_opset_import), least};
    if (raise.from >= least)
        return;
    proto->opset_import = with_opset(proto->opset_import, proto->n_opset_import, least);
    raise_nodes(&raise, &proto->graph->node, &proto->graph->n_node);
    Onnx__FunctionProto **functions = NEW_ARRAY(Onnx__FunctionProto *, proto->n_functions);
    for (size_t i = 0; i < proto->n_functions; i++) {
        Onnx__FunctionProto *function = functions[i] = NEW(Onnx__FunctionProto);
        *function = *proto->functions[i];
        raise.from = opset_among(function->opset_import, function->n_opset_import);
        function->opset_import =
            with_opset(function->opset_import, function->n_opset_import, least);
        raise_nodes(&raise, &function->node, &function->n_node);
    }
    proto->functions = functions;
}
