#include "ops/tensors.h"

const Operator sequence_operators[] = {
    {0},
};
