#include "ops/tensors.h"

const Operator sample_operators[] = {
    {0},
};
