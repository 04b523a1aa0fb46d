#include "ops/tensors.h"

const Operator resize_operators[] = {
    {0},
};
