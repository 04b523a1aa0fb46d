#include "compiler/onnx/read/inputs.h"

#include "compiler/support/text.h"

ModelInputs model_inputs(const Model *model) {
    const Onnx__GraphProto *graph = model->proto->graph;
    Table dense = {0};
    Table sparse = {0};
    for (size_t i = 0; i < graph->n_initializer; i++)
        table_set_named(&dense, or_empty(graph->initializer[i]->name), graph->initializer[i]);
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        const Onnx__SparseTensorProto *tensor = graph->sparse_initializer[i];
        if (tensor->values)
            table_set_named(&sparse, or_empty(tensor->values->name), tensor);
    }
    ModelInputs inputs = {0};
    Table seen = {0};
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = or_empty(graph->input[i]->name);
        if (!table_get_named(&seen, name))
            PUSH(inputs, (ModelInput){name, graph->input[i], table_get_named(&dense, name),
                                      table_get_named(&sparse, name)});
        table_set_named(&seen, name, name);
    }
    return inputs;
}

bool has_default(ModelInput input) {
    return input.dense_default || input.sparse_default;
}

bool keeps_default(const Model *model, ModelInput input) {
    return has_default(input) && !holds_text(model->fed_inputs, input.name);
}

Tensor *read_default(Model *model, ModelInput input) {
    return input.sparse_default ? read_sparse_tensor(model, input.sparse_default)
                                : read_tensor(model, input.dense_default);
}

const ModelInput *input_named(ModelInputs inputs, const char *name) {
    FOR_EACH (input, inputs)
        if (same_text(input.name, name))
            return &inputs.at[input_index];
    return NULL;
}

const char *list_inputs(ModelInputs inputs, bool with_default) {
    enum { MOST_LISTED = 12 };
    Strings names = {0};
    int count = 0;
    FOR_EACH (input, inputs)
        if (has_default(input) == with_default && count++ < MOST_LISTED)
            PUSH(names, input.name);
    if (count > names.count)
        return format("%s and %d more", join(names, ", "), count - names.count);
    return count ? join(names, ", ") : "none";
}
