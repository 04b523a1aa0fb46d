#include "ops/tensors.h"

const Operator tree_operators[] = {
    {0},
};
