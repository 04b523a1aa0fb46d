#include "ops/tensors.h"

const Operator loss_operators[] = {
    {0},
};
