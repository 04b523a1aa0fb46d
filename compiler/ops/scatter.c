#include "ops/tensors.h"

const Operator scatter_operators[] = {
    {0},
};
