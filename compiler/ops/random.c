#include "ops/tensors.h"

const Operator random_operators[] = {
    {0},
};
