#include "onnx/value.h"

Value *tensor_value(Tensor *tensor) {
    Value *value = NEW(Value);
    value->tensor = tensor;
    return value;
}

void append_ports(Ports *ports, const char *name, const Value *value) {
    if (value->present)
        PUSH(*ports, (Port){name, ROLE_PRESENT, value->present, {0}});
    PUSH(*ports,
         (Port){name, value->shapes ? ROLE_ELEMENTS : ROLE_TENSOR, value->tensor, value->labels});
    if (value->shapes)
        PUSH(*ports, (Port){name, ROLE_SHAPES, value->shapes, {0}});
}
