#include "compiler/onnx/read/input_shapes.h"

#include "compiler/onnx/read/inputs.h"
#include "compiler/support/text.h"

#include <stdlib.h>
#include <string.h>

static Onnx__TensorShapeProto__Dimension *read_axis(const char *flag, const char *axis) {
    Onnx__TensorShapeProto__Dimension *dim = NEW(Onnx__TensorShapeProto__Dimension);
    onnx__tensor_shape_proto__dimension__init(dim);
    char *rest;
    int64_t size = strtoll(axis, &rest, 10);
    if (*rest) {
        dim->dim_param = (char *)axis;
        return dim;
    }
    if (size < 0 || size >= MAX_EXTENT)
        fail_as(FAILURE_USAGE, "--shape %s: %s is not a possible size", flag, axis);
    dim->has_dim_value = true;
    dim->dim_value = size;
    return dim;
}

static Onnx__TensorShapeProto *read_shape(const char *flag, const char *text) {
    Strings axes = split(text, ", ");
    if (axes.count > MAX_RANK)
        fail_as(FAILURE_USAGE, "--shape %s: a tensor has at most %d axes", flag, MAX_RANK);
    Onnx__TensorShapeProto *shape = NEW(Onnx__TensorShapeProto);
    onnx__tensor_shape_proto__init(shape);
    shape->dim = NEW_ARRAY(Onnx__TensorShapeProto__Dimension *, MAX_RANK);
    FOR_EACH (axis, axes)
        shape->dim[shape->n_dim++] = read_axis(flag, axis);
    return shape;
}

void declare_input_shapes(const Model *model, Strings shapes) {
    FOR_EACH (flag, shapes) {
        const char *equals = strrchr(flag, '=');
        ModelInputs inputs = model_inputs(model);
        const ModelInput *input = input_named(inputs, format("%.*s", (int)(equals - flag), flag));
        if (!input)
            fail_as(FAILURE_USAGE, "--shape %s: the model has no such input; it has: %s", flag,
                    list_inputs(inputs, false));
        const Onnx__TypeProto *type = input->declared->type;
        if (!type || !type->tensor_type)
            fail_as(FAILURE_USAGE, "--shape %s: the input is not a tensor", flag);
        type->tensor_type->shape = read_shape(flag, equals + 1);
    }
}
