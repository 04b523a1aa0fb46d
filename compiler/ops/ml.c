#include "ops/tensors.h"

const Operator ml_operators[] = {
    {0},
};
