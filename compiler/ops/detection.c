#include "ops/tensors.h"

const Operator detection_operators[] = {
    {0},
};
