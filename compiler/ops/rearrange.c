#include "ops/tensors.h"

const Operator rearrange_operators[] = {
    {0},
};
