#include "ops/tensors.h"

const Operator quantize_operators[] = {
    {0},
};
