// Conversions between element types.
#include "ops/tensors.h"

static Tensor *build_cast(Call *call) {
    return cast_tensor(type_from_number(required_attribute(call, "to")->i), input(call, 0));
}

const Operator cast_operators[] = {
    {"Cast", build_cast},
    {0},
};
