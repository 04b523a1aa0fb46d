#include "ops/tensors.h"

const Operator sort_operators[] = {
    {0},
};
