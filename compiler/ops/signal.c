#include "ops/tensors.h"

const Operator signal_operators[] = {
    {0},
};
