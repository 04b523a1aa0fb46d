#include "ops/tensors.h"

const Operator recurrent_operators[] = {
    {0},
};
