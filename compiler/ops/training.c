#include "ops/tensors.h"

const Operator training_operators[] = {
    {0},
};
